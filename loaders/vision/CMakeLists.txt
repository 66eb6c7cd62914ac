tenon_add_library(vision_files
  SOURCES encoder_names.cpp gguf_encoder.cpp hf_encoder.cpp load_encoder.cpp
  PUBLIC tenon_model_files tenon_vision_models
  PRIVATE tenon_gguf tenon_metadata tenon_quantized tenon_safetensors)
