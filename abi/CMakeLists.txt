add_library(tenon_abi INTERFACE)
add_library(Tenon::abi ALIAS tenon_abi)
set_target_properties(tenon_abi PROPERTIES EXPORT_NAME abi)
target_include_directories(tenon_abi INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
