# The planner and the kernels of the CUDA, HIP and Metal plugins. See docs/gpu-kernels.md.

add_library(tenon_gpu STATIC EXCLUDE_FROM_ALL
  attention_schedule.cpp device.cpp lattice_blocks.cpp memory.cpp packing.cpp plan.cpp planner.cpp
  plugin.cpp pool.cpp segment.cpp step_buffer.cpp weight.cpp
  ops/attention.cpp ops/experts.cpp ops/heads.cpp ops/latent.cpp ops/linear.cpp ops/matmul.cpp
  ops/matmul_tiling.cpp ops/ops.cpp ops/rowwise.cpp ops/stateful.cpp)
target_include_directories(tenon_gpu PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tenon_gpu PUBLIC Tenon::plugin_api ${CMAKE_DL_LIBS})
set_target_properties(tenon_gpu PROPERTIES
  CXX_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)

# Each comes after those that it includes.
set(headers common step layout arguments block math lattices panel items rounding gating gemv
            gemm gemm_int8 gemm_f32 norm_activation rowwise argmax lora moe_routing kv_cache
            prepare_heads visibility flash_attention latent_attention recurrence all)
list(TRANSFORM headers REPLACE ".+" "${CMAKE_CURRENT_SOURCE_DIR}/kernels/\\0.hpp")
get_target_property(abi_folder Tenon::abi INTERFACE_INCLUDE_DIRECTORIES)
list(GET abi_folder 0 abi_folder)
string(REGEX REPLACE "^\\$<BUILD_INTERFACE:(.*)>$" "\\1" abi_folder "${abi_folder}")
set(TENON_KERNEL_HEADERS ${abi_folder}/tenon/abi/ops.h ${headers} PARENT_SCOPE)
set(TENON_KERNEL_INCLUDES -I${abi_folder} -I${CMAKE_CURRENT_SOURCE_DIR} PARENT_SCOPE)

# tenon_embed(<target> <name> <file>): builds the file into the target, as the symbol and the section
# tenon_<name>, which embedded.hpp declares.
function(tenon_embed target name file)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/embedded_${name}.S)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cmake/embedded.s.in ${source} @ONLY)
  set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS ${file})
  target_sources(${target} PRIVATE ${source} ${file})
endfunction()
