# Each NAME is families/NAME.cpp or the folder families/NAME, which defines NAME_family().
set(families
  llama
  olmoe
  phi3
  qwen2
  qwen2_moe
  qwen3
  qwen3_5
  qwen3_next
  qwen3_vl
  gemma2
  gemma3
  gemma4
  gpt_oss
  gpt2
  bert
  mpnet
  nomic_bert
  modernbert
  smollm3
  ministral3
  lfm2
  lfm3
  granite
  nemotron_h
  glm4
  glm4_moe
  minimax_m2
  muse_glimmer
  deepseek2
  deepseek32
  glm_dsa
  deepseek4
  qwen4
  inkling2
)
file(GLOB_RECURSE family_sources CONFIGURE_DEPENDS families/*.cpp)
list(TRANSFORM families REPLACE ".+" "TENON_FAMILY(\\0)" OUTPUT_VARIABLE family_list)
list(JOIN family_list "\n" family_list)
file(CONFIGURE OUTPUT family_list.inc CONTENT "${family_list}\n")

tenon_add_library(models
  SOURCES config_field.cpp decoder.cpp encoder.cpp families.cpp inventory.cpp layer_pattern.cpp
          mamba.cpp matrix.cpp mlp.cpp model_builder.cpp outliers.cpp pooled_head.cpp
          rope_frequencies.cpp shuffle.cpp ${family_sources}
  PUBLIC tenon_graph)
set_source_files_properties(families.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

# Each family uses the same private names for the same parts.
set_source_files_properties(${family_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_subdirectory(vision)
