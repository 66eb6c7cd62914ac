if(NOT TARGET Tenon::plugin_api)
  cmake_minimum_required(VERSION 3.25)
  project(TenonCpu LANGUAGES CXX)
  find_package(Tenon REQUIRED)
endif()

# One library for each instruction set, all from the same sources. isa/<isa>.hpp holds all that
# differs, and each feature is also the name of a compiler flag.
function(tenon_add_cpu_plugin isa priority evidence)
  tenon_add_plugin(cpu-${isa}
    SOURCES
      formats/floats.cpp
      formats/grouped_integers.cpp
      formats/lattices.cpp
      formats/small_blocks.cpp
      formats/super_blocks.cpp
      matrix.cpp
      ops/activation.cpp
      ops/attention.cpp
      ops/convolution.cpp
      ops/experts.cpp
      ops/gated_delta.cpp
      ops/linear.cpp
      ops/lora.cpp
      ops/rope.cpp
      ops/routing.cpp
      ops/rowwise.cpp
      page_pool.cpp
      plugin.cpp
    VERSION ${Tenon_VERSION} GROUP cpu PRIORITY ${priority} EVIDENCE ${evidence}
    CPU_FEATURES ${ARGN})
  list(TRANSFORM ARGN PREPEND -m OUTPUT_VARIABLE flags)
  target_compile_options(tenon-cpu-${isa} PRIVATE ${flags} -fno-math-errno)
  if(NOT TENON_SANITIZE)
    target_compile_options(tenon-cpu-${isa} PRIVATE -O3)
  endif()
  target_compile_definitions(tenon-cpu-${isa} PRIVATE TENON_CPU_ISA="isa/${isa}.hpp")
  target_include_directories(tenon-cpu-${isa} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(tenon-cpu-${isa} PRIVATE Tenon::plugin_api)
endfunction()

# The vectorizer turns these table look-ups into gathers, one element at a time, which are slower.
set_source_files_properties(formats/lattices.cpp PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  tenon_add_cpu_plugin(avx2 20 device avx2 fma f16c)
else()
  message(STATUS "Tenon: there is no CPU plugin for ${CMAKE_SYSTEM_PROCESSOR}")
endif()
