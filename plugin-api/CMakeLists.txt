add_library(tenon_plugin_api INTERFACE)
add_library(Tenon::plugin_api ALIAS tenon_plugin_api)
set_target_properties(tenon_plugin_api PROPERTIES EXPORT_NAME plugin_api)
target_compile_features(tenon_plugin_api INTERFACE cxx_std_20)
target_link_libraries(tenon_plugin_api INTERFACE tenon_abi)
target_include_directories(tenon_plugin_api INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

include(cmake/TenonPlugin.cmake)
