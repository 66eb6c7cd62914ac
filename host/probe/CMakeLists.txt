add_executable(tenon-probe main.cpp mappings.cpp)
target_link_libraries(tenon-probe PRIVATE tenon_plugin_loader tenon_conformance)
set_target_properties(tenon-probe PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/tenon)
