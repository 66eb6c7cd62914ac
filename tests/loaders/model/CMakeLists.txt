tenon_add_test(model_files
  SOURCES gguf_checkpoint_test.cpp hf_checkpoint_test.cpp hf_config_test.cpp
  LIBRARIES tenon_model_files)
