add_executable(plugin_driver driver.cpp)
target_compile_options(plugin_driver PRIVATE -O0)
target_link_libraries(plugin_driver PRIVATE tenon_plugin_loader)
add_dependencies(plugin_driver tenon-probe tenon-reference tenon-faulty tenon-wrapped-rows
                 tenon-wrapped-outputs)

tenon_add_test(trial SOURCES trial_test.cpp LIBRARIES tenon_plugin_loader tenon_test_backends)

# One source makes a sound plugin and every faulty one, each alone in build/tests/plugins/NAME.
foreach(name adder newer-minor wrong-major no-entry unresolved-symbol missing-dependency
             crash-on-load crash-on-exit exit-on-start illegal-instruction hang wrong-numbers)
  set(TENON_PLUGIN_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins/${name})
  tenon_add_plugin(${name} SOURCES adder.c VERSION 1.2.3 PRIORITY 1000)
  string(TOUPPER ${name} macro)
  string(REPLACE "-" "_" macro ${macro})
  target_compile_definitions(tenon-${name} PRIVATE VARIANT=${macro})
  target_link_libraries(tenon-${name} PRIVATE m)
  add_dependencies(plugin_driver tenon-${name})
endforeach()

# Found only while it lies beside the plugin that needs it.
add_library(adder_dependency SHARED dependency.c)
set_target_properties(adder_dependency PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins/missing-dependency)
target_link_libraries(tenon-missing-dependency PRIVATE adder_dependency)
set_target_properties(tenon-missing-dependency PROPERTIES
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
