if(NOT TARGET Tenon::plugin_api)
  cmake_minimum_required(VERSION 3.25)
  project(TenonCpu LANGUAGES CXX)
  find_package(Tenon REQUIRED)
endif()

# One library for each instruction set, all from the same sources. isa/<isa>.hpp holds all that
# differs. These sources need its integer dot products or its title, and the others only its vectors.
set(own_sources
  formats/bf16.cpp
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
  options.cpp
  page_pool.cpp)

# The vectorizer turns these table look-ups into gathers, one element at a time, which are slower.
set_source_files_properties(formats/plain_blocks.cpp PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)

# tenon_compile_for(<target> <isa>), with the flags in <isa>_flags.
function(tenon_compile_for target isa)
  # The baseline is a last resort, and builds sooner without -O3.
  if(NOT TENON_SANITIZE AND NOT isa STREQUAL "baseline")
    target_compile_options(${target} PRIVATE -O3)
  endif()
  target_compile_options(${target} PRIVATE ${${isa}_flags} -ffp-contract=off -fno-math-errno)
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

# tenon_add_cpu_plugin(<isa> <title> <priority> <evidence> <isa of its vectors>)
#
# It needs the CPU features in <isa>_features. Builds with the same vectors share that object code.
function(tenon_add_cpu_plugin isa title priority evidence vectors)
  set(objects tenon_cpu_${vectors}_vectors)
  if(NOT TARGET ${objects})
    add_library(${objects} OBJECT ${vector_sources})
    tenon_compile_for(${objects} ${vectors})
  endif()
  string(REPLACE _ - name cpu-${isa})
  if(NOT isa STREQUAL "baseline")
    set(tunables
      TUNE_PREFILL tile_rows=128,264 TUNE_DECODE prefetch=long-runs,short-runs,in-order)
  endif()
  tenon_add_plugin(${name} SOURCES ${own_sources} $<TARGET_OBJECTS:${objects}>
    VERSION ${Tenon_VERSION} GROUP cpu PRIORITY ${priority} EVIDENCE ${evidence}
    CPU_FEATURES ${${isa}_features} ${tunables})
  tenon_compile_for(tenon-${name} ${isa})
  target_compile_definitions(tenon-${name} PRIVATE TENON_CPU_TITLE="${title}")
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2_features avx2 fma f16c)
  set(avx_vnni_features ${avx2_features} avx_vnni)
  set(avx512_features ${avx2_features} avx512f avx512bw avx512vl)
  set(avx512_common_features ${avx512_features})
  set(avx512_vnni_features ${avx512_features} avx512_vnni)
  set(avx512_zen_features ${avx512_vnni_features})
  foreach(isa avx2 avx_vnni avx512_common avx512 avx512_vnni avx512_zen)
    string(REPLACE _ "" options "${${isa}_features}")
    list(TRANSFORM options PREPEND -m OUTPUT_VARIABLE ${isa}_flags)
  endforeach()
  set(amx_features ${avx512_vnni_features} amx_tile amx_int8)
  set(amx_flags ${avx512_vnni_flags})  # Its own instructions are in assembly.

  tenon_add_cpu_plugin(baseline baseline 10 device baseline)
  tenon_add_cpu_plugin(avx2 AVX2 20 device avx2)
  tenon_add_cpu_plugin(avx_vnni AVX-VNNI 25 emulated avx2)
  tenon_add_cpu_plugin(avx512 AVX-512 30 device avx512_common)
  tenon_add_cpu_plugin(avx512_zen "AVX-512 VNNI for Zen" 35 device avx512_common)
  tenon_add_cpu_plugin(avx512_vnni "AVX-512 VNNI" 40 device avx512_common)
  # It ranks second, so that it is chosen only where it is timed to be faster.
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    tenon_add_cpu_plugin(amx AMX 38 emulated avx512_common)
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(neon_features asimd asimddp)
  set(i8mm_features ${neon_features} i8mm)
  # Before it gives out registers, g++ would move so many loads forward that the sums spill.
  set(unscheduled $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  set(neon_flags -march=armv8.2-a+dotprod ${unscheduled})
  set(i8mm_flags -march=armv8.2-a+dotprod+i8mm ${unscheduled})

  tenon_add_cpu_plugin(baseline baseline 10 emulated baseline)
  tenon_add_cpu_plugin(neon NEON 20 emulated neon)
  tenon_add_cpu_plugin(i8mm "NEON with i8mm" 30 emulated neon)
else()
  message(STATUS "Tenon: there is no CPU plugin for ${CMAKE_SYSTEM_PROCESSOR}")
endif()
