if(TENON_GPU)
  add_subdirectory(gpu)
endif()

add_executable(cpu_driver cpu_driver.cpp)
target_link_libraries(cpu_driver PRIVATE tenon_conformance tenon_tiny_checkpoint)

add_executable(print_features print_features.cpp)
target_link_libraries(print_features PRIVATE tenon_plugin_loader)

# cpu-amx on a model of the tiles. test_amx.py builds it.
if(TARGET tenon-cpu-amx)
  set(TENON_PLUGIN_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/amx)
  get_target_property(sources tenon-cpu-amx SOURCES)
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/plugins/cpu/ REGEX "cpp$")
  tenon_add_plugin(cpu-amx-model SOURCES ${sources})
  get_target_property(options tenon-cpu-amx COMPILE_OPTIONS)
  target_compile_options(tenon-cpu-amx-model PRIVATE ${options})
  target_compile_definitions(tenon-cpu-amx-model PRIVATE TENON_CPU_ISA="isa/amx.hpp"
    TENON_CPU_TILES="${CMAKE_CURRENT_SOURCE_DIR}/amx_model.hpp" TENON_CPU_TITLE="AMX, as a model")
  target_include_directories(tenon-cpu-amx-model PRIVATE ${PROJECT_SOURCE_DIR}/plugins/cpu)
  target_link_libraries(tenon-cpu-amx-model PRIVATE Tenon::plugin_api)
  set_target_properties(tenon-cpu-amx-model PROPERTIES
    EXCLUDE_FROM_ALL ON EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()
