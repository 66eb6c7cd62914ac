add_executable(decode_driver decode_driver.cpp)
target_link_libraries(decode_driver PRIVATE tenon_test_backends)

tenon_add_test(cpu_math SOURCES cpu_math_test.cpp LIBRARIES tenon_plugin_api)
target_compile_options(cpu_math_test PRIVATE -O1 -mavx2 -mfma -mf16c)
target_compile_definitions(cpu_math_test PRIVATE TENON_CPU_ISA="isa/avx2.hpp")
target_include_directories(cpu_math_test PRIVATE ${PROJECT_SOURCE_DIR}/plugins/cpu)

tenon_add_test(cpu_baseline SOURCES cpu_baseline_test.cpp LIBRARIES tenon_plugin_api)
target_compile_options(cpu_baseline_test PRIVATE -O1)
target_include_directories(cpu_baseline_test PRIVATE ${PROJECT_SOURCE_DIR}/plugins/cpu)

tenon_add_test(cpu_matmul SOURCES cpu_matmul_test.cpp
  LIBRARIES tenon_conformance tenon_plugin_api tenon_test_backends)
target_include_directories(cpu_matmul_test PRIVATE ${PROJECT_SOURCE_DIR}/plugins/cpu)

tenon_add_test(cpu_bf16 SOURCES cpu_bf16_test.cpp LIBRARIES tenon_runtime tenon_test_backends)
add_dependencies(cpu_bf16_test tenon-cpu-baseline tenon-cpu-avx512 tenon-cpu-avx512-vnni)
