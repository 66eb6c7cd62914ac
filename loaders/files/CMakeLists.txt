# Reading and writing files, with nothing of the runtime. The command line and the server link it.
tenon_add_library(file_io
  SOURCES file.cpp json_file.cpp output_file.cpp wrong_content.cpp
  PUBLIC tenon_support nlohmann_json::nlohmann_json)
tenon_add_library(files
  SOURCES child_process.cpp digest.cpp json_field.cpp sentence_modules.cpp stored_tensor.cpp
  PUBLIC tenon_file_io tenon_graph OpenSSL::Crypto)
