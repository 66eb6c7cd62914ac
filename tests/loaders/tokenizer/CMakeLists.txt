# The Python tests beside this file compare the driver's answers with the original tokenizers'.
add_executable(tokenizer_driver tokenizer_driver.cpp)
target_compile_options(tokenizer_driver PRIVATE -O0)
target_link_libraries(tokenizer_driver PRIVATE tenon_text_assets nlohmann_json::nlohmann_json)
