block()
  set(TENON_PLUGIN_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins/faulty)
  tenon_add_plugin(faulty SOURCES faulty_plugin.cpp)
  target_include_directories(tenon-faulty PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(tenon-faulty PRIVATE tenon_reference_ops)
endblock()

tenon_add_test(conformance
  SOURCES divergence_test.cpp kit_test.cpp known_answers_test.cpp
  LIBRARIES tenon_conformance tenon_test_backends)
target_compile_definitions(conformance_test PRIVATE
  TENON_FAULTY_PLUGIN="$<TARGET_FILE:tenon-faulty>")
add_dependencies(conformance_test tenon-faulty)
