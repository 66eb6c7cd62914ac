set(TENON_PLUGIN_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins/unruly)
tenon_add_plugin(unruly SOURCES unruly_plugin.cpp)
target_include_directories(tenon-unruly PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(tenon-unruly PRIVATE -O0)
target_link_libraries(tenon-unruly PRIVATE tenon_reference_ops)

# For test_linkage.py.
foreach(target tenon_cli tenon_server)
  tenon_linked_libraries(${target} libraries)
  file(CONFIGURE OUTPUT ${target}.libraries CONTENT "${libraries}")
endforeach()
