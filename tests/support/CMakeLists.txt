tenon_add_library(testing SOURCES testing.cpp PUBLIC tenon_support GTest::gtest)
target_compile_options(tenon_testing PRIVATE -O0)

block()
  set(TENON_PLUGIN_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/discrete)
  tenon_add_plugin(discrete SOURCES discrete_plugin.cpp)
  target_include_directories(tenon-discrete PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(tenon-discrete PRIVATE tenon_reference_ops)
endblock()

tenon_add_library(test_backends SOURCES test_backends.cpp PUBLIC tenon_runtime ${CMAKE_DL_LIBS})
target_compile_definitions(tenon_test_backends PRIVATE
  TENON_BUILT_PLUGINS="${TENON_PLUGIN_OUTPUT_DIRECTORY}"
  TENON_TEST_PLUGINS="$<TARGET_FILE_DIR:tenon-discrete>")
add_dependencies(tenon_test_backends tenon-reference tenon-cpu-avx2 tenon-discrete)

tenon_add_library(tiny_checkpoint SOURCES tiny_checkpoint.cpp
  PUBLIC tenon_model tenon_test_backends PRIVATE tenon_plugin_api)
