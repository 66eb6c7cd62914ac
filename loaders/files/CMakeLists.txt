tenon_add_library(files
  SOURCES file.cpp json_file.cpp output_file.cpp sentence_modules.cpp stored_tensor.cpp
          wrong_content.cpp
  PUBLIC tenon_graph tenon_support nlohmann_json::nlohmann_json)
tenon_add_library(digest SOURCES digest.cpp PUBLIC tenon_files OpenSSL::Crypto)
