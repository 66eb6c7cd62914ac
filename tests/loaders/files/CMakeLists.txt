tenon_add_test(files SOURCES file_test.cpp json_file_test.cpp wrong_content_test.cpp
               LIBRARIES tenon_files)
