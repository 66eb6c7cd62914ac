if(NOT TARGET Tenon::plugin_api)
  cmake_minimum_required(VERSION 3.25)
  project(TenonCuda LANGUAGES CXX ASM)
  include(../gpu/cmake/Standalone.cmake)
endif()

set(TENON_CUDA_ARCHITECTURES "80;89;90;120" CACHE STRING "Compute capabilities with native code")
set(TENON_CUDA_DEFINITIONS "" CACHE STRING "Macros for the kernels, to build a variant for timing")
find_program(TENON_NVCC nvcc PATHS ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)
if(TENON_NVCC)
  file(REAL_PATH ${TENON_NVCC} nvcc)
  cmake_path(GET nvcc PARENT_PATH toolkit)
  find_path(TENON_CUDA_INCLUDE cuda.h HINTS ${toolkit}/../include)
endif()
if(NOT TENON_NVCC OR NOT TENON_CUDA_INCLUDE)
  message(STATUS "Tenon: the CUDA plugin is left out: no nvcc with a cuda.h was found (TENON_NVCC)")
  return()
endif()

execute_process(COMMAND ${TENON_NVCC} --version OUTPUT_VARIABLE banner)
string(REGEX MATCH "release (([0-9]+)\\.([0-9]+))" _ "${banner}")
set(version "${CMAKE_MATCH_1}")
if(NOT version VERSION_GREATER_EQUAL 12.8)
  message(STATUS "Tenon: the CUDA plugin is left out: it needs nvcc 12.8, and found '${version}'")
  return()
endif()
math(EXPR version_number "1000 * ${CMAKE_MATCH_2} + 10 * ${CMAKE_MATCH_3}")

# The PTX for 7.5 has no tensor-core code, which later GPUs without a cubin should not lose.
execute_process(COMMAND ${TENON_NVCC} --list-gpu-code OUTPUT_VARIABLE known)
string(REGEX MATCHALL "[0-9]+" known "${known}")
set(codes_75 compute_75)
set(codes_80 compute_80)
foreach(architecture IN LISTS TENON_CUDA_ARCHITECTURES)
  if(NOT architecture IN_LIST known OR architecture LESS 75)
    list(JOIN known ", " known)
    message(FATAL_ERROR "TENON_CUDA_ARCHITECTURES has '${architecture}', but it takes numbers from "
                        "75 up that nvcc ${version} knows: ${known}")
  elseif(architecture LESS 80)
    string(APPEND codes_75 ",sm_${architecture}")
  elseif(NOT architecture EQUAL 90)
    string(APPEND codes_80 ",sm_${architecture}")
  endif()
endforeach()

set(targets "-gencode=arch=compute_75,code=[${codes_75}]" "-gencode=arch=compute_80,code=[${codes_80}]")
if(90 IN_LIST TENON_CUDA_ARCHITECTURES)
  list(APPEND targets -gencode=arch=compute_90a,code=sm_90a)  # For wgmma.
endif()
list(TRANSFORM TENON_CUDA_DEFINITIONS PREPEND -D OUTPUT_VARIABLE definitions)
file(GLOB own_headers CONFIGURE_DEPENDS mma/*.hpp)

set(fatbin ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
add_custom_command(OUTPUT ${fatbin}
  COMMAND ${TENON_NVCC} -fatbin --no-compress -std=c++20 -O3 --fmad=false ${targets} ${definitions}
          "$<$<BOOL:${TENON_WERROR}>:-Werror=all-warnings>" ${TENON_KERNEL_INCLUDES}
          -I${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu -o ${fatbin}
  DEPENDS kernels.cu dialect.hpp entries.hpp ptx.hpp tuning.hpp ../gpu/kernels/mma_arguments.hpp ${own_headers}
          ${TENON_KERNEL_HEADERS}
  COMMENT "Compiling the CUDA kernels"
  COMMAND_EXPAND_LISTS VERBATIM)

tenon_add_plugin(cuda SOURCES plugin.cpp VERSION ${Tenon_VERSION} PRIORITY 100 EVIDENCE emulated)
tenon_embed(tenon-cuda kernels ${fatbin})
list(JOIN TENON_CUDA_ARCHITECTURES "," cubins)
target_compile_definitions(tenon-cuda PRIVATE TENON_CUBINS=${cubins} TENON_CUDA_VERSION=${version_number})
target_include_directories(tenon-cuda SYSTEM PRIVATE ${TENON_CUDA_INCLUDE})
target_link_libraries(tenon-cuda PRIVATE tenon_gpu)
list(FILTER definitions INCLUDE REGEX TENON_TILE_)  # The planner must know these too.
target_compile_options(tenon_gpu PUBLIC ${definitions})
