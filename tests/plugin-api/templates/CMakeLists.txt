# The templates build unchanged. This tree has already defined all that the package would, so their
# find_package() is sent to an empty one.
block()
  set(Tenon_DIR ${CMAKE_CURRENT_BINARY_DIR}/package)
  file(CONFIGURE OUTPUT ${Tenon_DIR}/TenonConfig.cmake CONTENT "")
  set(TENON_PLUGIN_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/templates)
  add_subdirectory(${PROJECT_SOURCE_DIR}/plugin-api/templates/c c)
  add_subdirectory(${PROJECT_SOURCE_DIR}/plugin-api/templates/cpp cpp)
endblock()

tenon_add_test(templates SOURCES templates_test.cpp LIBRARIES tenon_conformance tenon_test_backends)
target_compile_definitions(templates_test PRIVATE
  TENON_C_TEMPLATE="$<TARGET_FILE:tenon-example-c>"
  TENON_CPP_TEMPLATE="$<TARGET_FILE:tenon-example-cpp>")
add_dependencies(templates_test tenon-example-c tenon-example-cpp)
