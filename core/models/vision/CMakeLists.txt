tenon_add_library(vision_models
  SOURCES gemma3.cpp gemma4.cpp idefics3.cpp media_prompt.cpp pixtral.cpp position_rows.cpp
          qwen3_vl.cpp tower_builder.cpp vision_family.cpp
  PUBLIC tenon_models tenon_tokenizer tenon_vision)
