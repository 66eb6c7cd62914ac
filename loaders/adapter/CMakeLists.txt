tenon_add_library(adapter_files
  SOURCES factors.cpp gguf_adapter.cpp head_order.cpp load_adapter.cpp module_patterns.cpp peft.cpp
  PUBLIC tenon_graph
  PRIVATE tenon_gguf tenon_metadata tenon_model_files tenon_models tenon_quantize
          tenon_safetensors PkgConfig::pcre2)
tenon_add_library(adapter_merge
  SOURCES merge_adapters.cpp
  PUBLIC tenon_merge tenon_support
  PRIVATE tenon_adapter_files tenon_files)
