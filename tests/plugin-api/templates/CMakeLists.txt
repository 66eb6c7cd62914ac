# The templates build unchanged. This tree has already defined all that the package would, so their
# find_package() is sent to an empty one.
block()
  set(Tenon_DIR ${CMAKE_CURRENT_BINARY_DIR}/package)
  file(CONFIGURE OUTPUT ${Tenon_DIR}/TenonConfig.cmake CONTENT "")
  set(TENON_PLUGIN_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/templates)
  add_subdirectory(${PROJECT_SOURCE_DIR}/plugin-api/templates/c c)
  add_subdirectory(${PROJECT_SOURCE_DIR}/plugin-api/templates/cpp cpp)
endblock()

# The C++ template, with one line changed as an author might change it.
function(add_edited_template name from to)
  set(original ${PROJECT_SOURCE_DIR}/plugin-api/templates/cpp/plugin.cpp)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${original})
  file(READ ${original} text)
  string(REPLACE "${from}" "${to}" text "${text}")
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "${text}" @ONLY)
  set(TENON_PLUGIN_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/plugins/${name})
  tenon_add_plugin(${name} SOURCES ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(tenon-${name} PRIVATE Tenon::plugin_api)
endfunction()
add_edited_template(wrapped-rows "columns_, x[row]" "columns_, x[row % 256]")
add_edited_template(wrapped-outputs "decode_row(n," "decode_row(n % 1024,")

tenon_add_test(templates SOURCES templates_test.cpp LIBRARIES tenon_conformance tenon_test_backends)
target_compile_definitions(templates_test PRIVATE
  TENON_C_TEMPLATE="$<TARGET_FILE:tenon-example-c>"
  TENON_CPP_TEMPLATE="$<TARGET_FILE:tenon-example-cpp>")
add_dependencies(templates_test tenon-example-c tenon-example-cpp)
