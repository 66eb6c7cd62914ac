tenon_add_library(model_files
  SOURCES family_table.cpp gguf_config.cpp hf_config.cpp hf_rope.cpp
          load_checkpoint.cpp model_config.cpp tensor_names.cpp tensor_readers.cpp
  PUBLIC tenon_graph
  PRIVATE tenon_gguf tenon_metadata tenon_safetensors)
