# Tuned for the CPU that builds it, so it is built only on demand, by scripts/benchmark.sh.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_executable(roofline EXCLUDE_FROM_ALL roofline.cpp)
  target_compile_options(roofline PRIVATE -O2 -march=native)
  target_link_libraries(roofline PRIVATE fmt::fmt Threads::Threads)
endif()

# The timed code is all in the plugin, so this need not be optimized.
find_package(benchmark REQUIRED)
add_executable(kernel_benchmark kernel_benchmark.cpp kernel_workloads.cpp)
target_compile_options(kernel_benchmark PRIVATE -O0)
target_link_libraries(kernel_benchmark PRIVATE tenon_conformance benchmark::benchmark ${CMAKE_DL_LIBS})
