add_executable(roofline roofline.cpp)
target_link_libraries(roofline PRIVATE tenon_runtime)

# The timed code is all in the plugin, so this need not be optimized.
find_package(benchmark REQUIRED)
add_executable(kernel_benchmark kernel_benchmark.cpp kernel_workloads.cpp)
target_compile_options(kernel_benchmark PRIVATE -O0)
target_link_libraries(kernel_benchmark PRIVATE tenon_conformance benchmark::benchmark ${CMAKE_DL_LIBS})
