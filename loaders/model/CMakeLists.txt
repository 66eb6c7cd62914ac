tenon_add_library(model_files
  SOURCES common_config.cpp config_fields.cpp family_lookup.cpp gguf_config.cpp gguf_keys.cpp
          gguf_pooling.cpp gguf_rope.cpp hf_config.cpp hf_layers.cpp hf_rope.cpp load_checkpoint.cpp
          pooling_config.cpp stored_model.cpp tensor_names.cpp tensor_readers.cpp transposer.cpp
          usual_names.cpp
  PUBLIC tenon_files
  PRIVATE tenon_gguf tenon_hub tenon_metadata tenon_models tenon_quantized tenon_safetensors
          nlohmann_json::nlohmann_json)
