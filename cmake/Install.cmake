# Install rules, in the components host, sdk and plugin-<name>. No installed file names the prefix,
# so an installation can be moved. Sets TENON_INSTALLED_PLUGINS to the names of the plugins.

include(CMakePackageConfigHelpers)

set(private_dir ${CMAKE_INSTALL_LIBDIR}/tenon)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Tenon)
set(doc_dir ${CMAKE_INSTALL_DATAROOTDIR}/doc/tenon)
set(generated_dir ${PROJECT_BINARY_DIR}/sdk)

# Every component holds ggml's codebooks, as source or compiled, and so carries its notice.
set(copyright ${PROJECT_BINARY_DIR}/copyright)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS LICENSE abi/NOTICE)
file(READ ${PROJECT_SOURCE_DIR}/LICENSE license)
file(READ ${PROJECT_SOURCE_DIR}/abi/NOTICE notice)
file(CONFIGURE OUTPUT ${copyright} CONTENT "@license@\n@notice@" @ONLY)

# The host. libtenon looks for the probe and the plugins below its own folder.
install(TARGETS tenon_cli RUNTIME COMPONENT host)
install(TARGETS tenon EXPORT TenonTargets LIBRARY COMPONENT host NAMELINK_COMPONENT sdk)
install(TARGETS tenon-probe RUNTIME DESTINATION ${private_dir} COMPONENT host)
# Not CMAKE_INSTALL_LIBDIR: systemd reads this folder on every architecture.
install(FILES host/server/tenon.service DESTINATION lib/systemd/system COMPONENT host)
install(FILES host/server/tenon.sysusers DESTINATION lib/sysusers.d RENAME tenon.conf COMPONENT host)
install(DIRECTORY docs DESTINATION ${doc_dir} COMPONENT host)
install(FILES ${copyright} DESTINATION ${doc_dir} COMPONENT host)

# The SDK. The contract keeps its place relative to the manual, which links to it.
install(TARGETS tenon_abi tenon_plugin_api EXPORT TenonTargets)
install(DIRECTORY abi/include/ plugin-api/include/ host/api/include/ TYPE INCLUDE COMPONENT sdk)
install(FILES abi/contract.md abi/encodings.md abi/ops.md abi/recurrence.md abi/state.md
  DESTINATION ${doc_dir}/abi COMPONENT sdk)
install(FILES ${copyright} DESTINATION ${doc_dir}-sdk COMPONENT sdk)
install(DIRECTORY plugin-api/templates/c plugin-api/templates/cpp
  DESTINATION ${CMAKE_INSTALL_DATADIR}/tenon/templates COMPONENT sdk)
install(DIRECTORY host/examples/c host/examples/asio_server
  DESTINATION ${CMAKE_INSTALL_DATADIR}/tenon/examples COMPONENT sdk)

write_basic_package_version_file(${generated_dir}/TenonConfigVersion.cmake
  COMPATIBILITY SameMajorVersion)
install(EXPORT TenonTargets NAMESPACE Tenon:: DESTINATION ${package_dir} COMPONENT sdk)
install(FILES cmake/TenonConfig.cmake ${generated_dir}/TenonConfigVersion.cmake
  DESTINATION ${package_dir} COMPONENT sdk)
install(DIRECTORY plugin-api/cmake/ DESTINATION ${package_dir} COMPONENT sdk)

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tenon.pc.in ${generated_dir}/tenon.pc @ONLY)
install(FILES ${generated_dir}/tenon.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT sdk)

# Whatever tenon_add_plugin() made in a folder of plugins/, so that a new plugin needs no rule.
set(TENON_INSTALLED_PLUGINS)
get_directory_property(plugin_folders DIRECTORY plugins SUBDIRECTORIES)
foreach(folder IN LISTS plugin_folders)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(manifest ${target} TENON_MANIFEST)
    if(manifest)
      cmake_path(GET manifest STEM name)
      list(APPEND TENON_INSTALLED_PLUGINS ${name})
      install(TARGETS ${target} LIBRARY DESTINATION ${private_dir}/plugins COMPONENT plugin-${name})
      install(FILES ${manifest} DESTINATION ${private_dir}/plugins COMPONENT plugin-${name})
      install(FILES ${copyright} DESTINATION ${doc_dir}-plugin-${name} COMPONENT plugin-${name})
    endif()
  endforeach()
endforeach()
