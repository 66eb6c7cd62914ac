tenon_add_test(tokenizer SOURCES text_stream_test.cpp tokenizer_test.cpp
               LIBRARIES tenon_tokenizer Threads::Threads)
