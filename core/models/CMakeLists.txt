tenon_add_library(models
  SOURCES decoder.cpp families.cpp gpt2_family.cpp llama_family.cpp rope_frequencies.cpp
  PUBLIC tenon_graph)
