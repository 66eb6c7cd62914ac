tenon_add_library(convert
  SOURCES gguf_layout.cpp gguf_model.cpp gguf_settings.cpp importance_file.cpp mix.cpp
          mmproj_content.cpp quantize_model.cpp type_choice.cpp
  PUBLIC tenon_gguf tenon_quantize
  PRIVATE tenon_adapter_files tenon_model_files tenon_models tenon_text_assets
          tenon_vision_files)
