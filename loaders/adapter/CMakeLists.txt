tenon_add_library(adapter_files
  SOURCES factors.cpp gguf_adapter.cpp head_order.cpp load_adapter.cpp merge_adapters.cpp
          module_patterns.cpp peft.cpp
  PUBLIC tenon_graph tenon_merge
  PRIVATE tenon_gguf tenon_metadata tenon_model_files tenon_models tenon_quantize
          tenon_safetensors tenon_vision_files PkgConfig::pcre2)
