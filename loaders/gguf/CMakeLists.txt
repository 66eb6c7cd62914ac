tenon_add_library(gguf
  SOURCES gguf_file.cpp gguf_writer.cpp header.cpp metadata.cpp ollama.cpp tensor_types.cpp
  PUBLIC tenon_files)
