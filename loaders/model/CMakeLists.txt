tenon_add_library(model_files
  SOURCES common_config.cpp gguf_config.cpp gguf_families.cpp gguf_keys.cpp gguf_rope.cpp
          hf_config.cpp
          hf_families.cpp hf_layers.cpp hf_rope.cpp load_checkpoint.cpp pooling_config.cpp
          stored_model.cpp tensor_names.cpp tensor_readers.cpp transposer.cpp
  PUBLIC tenon_files
  PRIVATE tenon_gguf tenon_metadata tenon_quantized tenon_safetensors
          nlohmann_json::nlohmann_json)
