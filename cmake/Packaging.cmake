# CPack settings: one tarball of everything, and a .deb for each install component.

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_NAME tenon)
set(CPACK_PACKAGE_CONTACT "The Tenon project")
string(TOLOWER "tenon-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}"
       CPACK_PACKAGE_FILE_NAME)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
# Otherwise folders would take the umask of whoever made the package.
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

# A plugin needs no particular host, only one of its ABI's major version.
file(STRINGS abi/include/tenon/abi/base.h abi_major REGEX "^#define TENON_ABI_MAJOR ")
string(REGEX REPLACE "^[^0-9]+" "tenon-abi-" abi_package "${abi_major}")

list(TRANSFORM TENON_INSTALLED_PLUGINS PREPEND tenon-plugin- OUTPUT_VARIABLE plugin_packages)
list(JOIN plugin_packages ", " CPACK_DEBIAN_HOST_PACKAGE_RECOMMENDS)
set(CPACK_DEBIAN_HOST_PACKAGE_NAME tenon)
set(CPACK_DEBIAN_HOST_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_HOST_PACKAGE_SUGGESTS ffmpeg)
set(CPACK_DEBIAN_HOST_PACKAGE_PROVIDES ${abi_package})
set(CPACK_DEBIAN_HOST_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/cmake/debian/postinst)
set(CPACK_DEBIAN_HOST_DESCRIPTION
    "The command line, the server and libtenon. Running a model also takes a backend plugin.")
# Lets other packages that link libtenon work out their dependency on it.
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

set(CPACK_DEBIAN_SDK_PACKAGE_NAME tenon-sdk)
set(CPACK_DEBIAN_SDK_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_SDK_PACKAGE_DEPENDS "tenon (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_SDK_DESCRIPTION
    "Headers, CMake files and samples, for embedding Tenon and writing backends.")

foreach(name IN LISTS TENON_INSTALLED_PLUGINS)
  string(TOUPPER plugin-${name} key)
  set(CPACK_DEBIAN_${key}_PACKAGE_NAME tenon-plugin-${name})
  set(CPACK_DEBIAN_${key}_PACKAGE_DEPENDS ${abi_package})
  set(CPACK_DEBIAN_${key}_DESCRIPTION "The backend plugin ${name}.")
endforeach()

include(CPack)
