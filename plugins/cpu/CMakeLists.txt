if(NOT TARGET Tenon::plugin_api)
  cmake_minimum_required(VERSION 3.25)
  project(TenonCpu LANGUAGES CXX)
  find_package(Tenon REQUIRED)
endif()

# One library for each instruction set, all from the same sources. isa/<isa>.hpp holds all that
# differs. These sources need its integer dot products or its name, and the others only its vectors.
set(own_sources
  formats/grouped_integers.cpp
  formats/plain_blocks.cpp
  formats/small_blocks.cpp
  formats/super_blocks.cpp
  plugin.cpp)
set(vector_sources
  formats/floats.cpp
  matmul/matrix.cpp
  ops/activation.cpp
  ops/attention.cpp
  ops/compress.cpp
  ops/convolution.cpp
  ops/gated_delta.cpp
  ops/selective_scan.cpp
  ops/indexer.cpp
  ops/kv_write.cpp
  ops/latent_attention.cpp
  ops/linear.cpp
  ops/lora.cpp
  ops/moe_experts.cpp
  ops/moe_routing.cpp
  ops/rope.cpp
  ops/rowwise.cpp
  ops/runs.cpp
  page_pool.cpp
  prefetch.cpp)

# The vectorizer turns these table look-ups into gathers, one element at a time, which are slower.
set_source_files_properties(formats/plain_blocks.cpp PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)

# tenon_compile_for(<target> <isa> <flag>...)
function(tenon_compile_for target isa)
  # The baseline is a last resort, and builds sooner without -O3.
  if(NOT TENON_SANITIZE AND NOT isa STREQUAL "baseline")
    target_compile_options(${target} PRIVATE -O3)
  endif()
  target_compile_options(${target} PRIVATE ${ARGN} -ffp-contract=off -fno-math-errno)
  target_compile_definitions(${target} PRIVATE TENON_CPU_ISA="isa/${isa}.hpp")
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${target} PRIVATE Tenon::plugin_api)
  set_target_properties(${target} PROPERTIES
    CXX_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
  # Editors and clang-tidy see each source once, in the architecture's main build. The others parse
  # the headers once for all their sources, which then see each other's names.
  if(NOT isa MATCHES "^(avx2|neon)$")
    set_target_properties(${target} PROPERTIES
      EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    target_compile_options(${target} PRIVATE -Wno-shadow)
  endif()
endfunction()

# tenon_add_cpu_plugin(<isa> <priority> <evidence> [FEATURES <feature>...] [FLAGS <flag>...]
#                      [VECTORS <object library that has the vector sources>])
function(tenon_add_cpu_plugin isa priority evidence)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "VECTORS" "FEATURES;FLAGS")
  string(REPLACE _ - name cpu-${isa})
  if(arg_VECTORS)
    set(vector_sources $<TARGET_OBJECTS:${arg_VECTORS}>)
  endif()
  tenon_add_plugin(${name} SOURCES ${own_sources} ${vector_sources}
    VERSION ${Tenon_VERSION} GROUP cpu PRIORITY ${priority} EVIDENCE ${evidence}
    CPU_FEATURES ${arg_FEATURES})
  tenon_compile_for(tenon-${name} ${isa} ${arg_FLAGS})
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 avx2 fma f16c)
  set(avx512 ${avx2} avx512f avx512bw avx512vl)
  list(TRANSFORM avx2 PREPEND -m OUTPUT_VARIABLE avx2_flags)
  list(TRANSFORM avx512 PREPEND -m OUTPUT_VARIABLE avx512_flags)

  add_library(tenon_avx512_vectors OBJECT ${vector_sources})
  tenon_compile_for(tenon_avx512_vectors avx512_common ${avx512_flags})

  tenon_add_cpu_plugin(baseline 10 device)
  tenon_add_cpu_plugin(avx2 20 device FEATURES ${avx2} FLAGS ${avx2_flags})
  tenon_add_cpu_plugin(avx512 30 device VECTORS tenon_avx512_vectors
    FEATURES ${avx512} FLAGS ${avx512_flags})
  tenon_add_cpu_plugin(avx512_vnni 40 device VECTORS tenon_avx512_vectors
    FEATURES ${avx512} avx512_vnni FLAGS ${avx512_flags} -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  tenon_add_cpu_plugin(baseline 10 emulated)
  # Before it gives out registers, g++ would move so many loads forward that the sums spill.
  tenon_add_cpu_plugin(neon 20 emulated FEATURES asimd asimddp
    FLAGS -march=armv8.2-a+dotprod $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
else()
  message(STATUS "Tenon: there is no CPU plugin for ${CMAKE_SYSTEM_PROCESSOR}")
endif()
