tenon_add_library(metadata SOURCES config_reader.cpp PUBLIC tenon_files PRIVATE tenon_gguf)
