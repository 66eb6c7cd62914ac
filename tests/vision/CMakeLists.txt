add_executable(prompt_driver prompt_driver.cpp)
target_compile_options(prompt_driver PRIVATE -O0)
target_link_libraries(prompt_driver PRIVATE Tenon::tenon nlohmann_json::nlohmann_json)

add_executable(pixel_driver pixel_driver.cpp)
target_compile_options(pixel_driver PRIVATE -O0)
target_link_libraries(pixel_driver PRIVATE tenon_media tenon_vision_files tenon_files)
