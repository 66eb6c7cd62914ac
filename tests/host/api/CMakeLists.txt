tenon_add_library(tiny_model_folder
  SOURCES ${PROJECT_SOURCE_DIR}/tests/support/tiny_model_folder.cpp
  PUBLIC tenon_testing)
target_compile_options(tenon_tiny_model_folder PRIVATE -O0)

add_executable(write_tiny_model write_tiny_model.cpp)
target_link_libraries(write_tiny_model PRIVATE tenon_tiny_model_folder)

tenon_add_test(api
  SOURCES api_testing.cpp arguments_test.cpp c_headers.c embed_test.cpp event_queue_test.cpp
          generate_test.cpp guest_test.cpp lifetime_test.cpp loading_test.cpp reply_format_test.cpp
          rerank_test.cpp serving_test.cpp tools_test.cpp
  LIBRARIES Tenon::tenon Tenon::abi tenon_tiny_model_folder nlohmann_json::nlohmann_json)
add_dependencies(api_test tenon-reference tenon-cpu-avx2)

add_executable(api_driver driver.cpp)
target_compile_options(api_driver PRIVATE -O0)
target_link_libraries(api_driver PRIVATE Tenon::tenon)
add_dependencies(api_driver tenon-discrete tenon-reference)
