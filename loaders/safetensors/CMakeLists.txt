tenon_add_library(safetensors SOURCES safetensors.cpp PUBLIC tenon_files)
