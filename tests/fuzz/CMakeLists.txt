add_executable(fuzz
  file_targets.cpp json_mutator.cpp reply_targets.cpp request_targets.cpp target.cpp
  text_targets.cpp)
target_link_libraries(fuzz PRIVATE
  tenon_adapter_files tenon_chat tenon_convert tenon_hub tenon_media tenon_model_files tenon_pin
  tenon_plugin_loader tenon_reply tenon_safetensors tenon_server tenon_text_assets
  tenon_tiny_model_folder)
if(TENON_FUZZ)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
else()
  target_sources(fuzz PRIVATE replay.cpp)
  target_compile_options(fuzz PRIVATE -O0)
endif()
add_dependencies(fuzz tenon-reference)
