# Stand-ins for the GPU drivers, which run the kernels' source on the CPU. A process that has this
# folder's libraries on LD_LIBRARY_PATH gets emulated GPUs.

find_package(Boost 1.81 REQUIRED COMPONENTS context)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/gpu)
set(TENON_PLUGIN_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

add_library(gpu_emulator SHARED
  access_log.cpp images.cpp machine.cpp memory.cpp tensor_cores.cpp threads.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(tensor_cores.cpp PROPERTIES COMPILE_OPTIONS "-O3;-mavx2;-mf16c;-fno-trapping-math")
endif()
target_include_directories(gpu_emulator PUBLIC ${PROJECT_SOURCE_DIR} INTERFACE shims)
target_link_libraries(gpu_emulator PRIVATE Boost::context)

# For a target that compiles kernels.
add_library(emulated_kernels INTERFACE)
target_include_directories(emulated_kernels INTERFACE ${PROJECT_SOURCE_DIR}/plugins/gpu
                           ${PROJECT_SOURCE_DIR}/plugins/cuda)
target_link_libraries(emulated_kernels INTERFACE gpu_emulator Tenon::abi)
target_compile_options(emulated_kernels INTERFACE
  -fno-strict-aliasing -fno-math-errno -Wno-unknown-pragmas -Wno-attributes -Wno-pedantic)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(emulated_kernels INTERFACE -mavx2 -mfma -mf16c)
endif()

tenon_add_plugin(metal-emulated SOURCES drivers/metal_kernels.cpp drivers/metal_plugin.cpp
                 EVIDENCE emulated)
target_include_directories(tenon-metal-emulated PRIVATE ${PROJECT_BINARY_DIR}/plugins/metal)
target_link_libraries(tenon-metal-emulated PRIVATE emulated_kernels tenon_gpu)
add_dependencies(tenon-metal-emulated tenon_metal_shaders)

if(TARGET tenon-hip)
  add_library(emulated_hip SHARED drivers/hip_kernels.cpp drivers/hip_runtime.cpp)
  set_target_properties(emulated_hip PROPERTIES OUTPUT_NAME amdhip64 SOVERSION 7)
  target_link_libraries(emulated_hip PRIVATE emulated_kernels)
endif()

if(NOT TARGET tenon-cuda)
  return()
endif()
add_library(emulated_cuda SHARED drivers/cuda_driver.cpp drivers/cuda_kernels.cpp)
set_target_properties(emulated_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
target_include_directories(emulated_cuda SYSTEM PRIVATE ${TENON_CUDA_INCLUDE})
target_link_libraries(emulated_cuda PRIVATE emulated_kernels)

# plant(<plugin> <header> <right> <wrong>): a copy of the header, with one in place of the other.
function(plant plugin header right wrong)
  set(source ${PROJECT_SOURCE_DIR}/plugins/${plugin}/${header})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(REPLACE "${right}" "${wrong}" changed "${text}")
  if("${changed}" STREQUAL "${text}")
    message(FATAL_ERROR "${header} no longer has '${right}', so the fault cannot be planted")
  endif()
  file(CONFIGURE OUTPUT planted/${header} CONTENT "@changed@" @ONLY)
endfunction()
plant(gpu kernels/gemv.hpp "barrier();" "")
plant(gpu kernels/rowwise.hpp "by.frequencies[pair]" "by.frequencies[pair + 256]")
plant(gpu kernels/arguments.hpp "Rows results, routing_weights, y;" "Rows results, routing_weights, y, spare;")
plant(gpu kernels/lora.hpp "sum = sum_of_lanes" "if (tid.lane() > 0) sum = sum_of_lanes")
plant(cuda mma/gemm.hpp "await_copies(ahead - 1);" "if (step + 1 == end) await_copies(0);")
plant(cuda mma/attention.hpp "await_inputs();" "")
# A header finds its neighbours before it searches the include path.
configure_file(${PROJECT_SOURCE_DIR}/plugins/cuda/entries.hpp planted/entries.hpp COPYONLY)

add_library(planted_kernels SHARED planted_kernels.cpp)
target_include_directories(planted_kernels PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/planted)
target_link_libraries(planted_kernels PRIVATE emulated_kernels)
