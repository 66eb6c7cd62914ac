tenon_add_library(text_assets
  SOURCES bert_steps.cpp folder_assets.cpp generation_config.cpp gguf_assets.cpp gguf_export.cpp
          gguf_tokenizer.cpp post_processor.cpp pre_tokenizer_names.cpp sentence_settings.cpp
          text_assets.cpp tiktoken.cpp tokenizer_class.cpp tokenizer_json.cpp
  PUBLIC tenon_tokenizer
  PRIVATE tenon_chat tenon_files tenon_gguf tenon_models tenon_sampling)
