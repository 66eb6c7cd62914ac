# The Python tests beside this file compare the driver's answers with the original tokenizers'.
# It is optimized, because the linker would give the loader its copies of the JSON templates.
add_executable(tokenizer_driver tokenizer_driver.cpp)
target_link_libraries(tokenizer_driver PRIVATE tenon_text_assets nlohmann_json::nlohmann_json)
