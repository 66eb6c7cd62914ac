tenon_add_test(gguf SOURCES gguf_file_test.cpp LIBRARIES tenon_gguf)
