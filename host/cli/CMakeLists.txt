# It reaches the runtime through libtenon alone; tests/host/cli/test_linkage.py checks that.
add_executable(tenon_cli
  adapter_merge.cpp arguments.cpp bench.cpp chat.cpp completion.cpp console.cpp conversation.cpp
  downloads.cpp
  estimate.cpp explain.cpp file_tools.cpp imatrix.cpp inspect.cpp interrupt.cpp library.cpp
  logits.cpp main.cpp perplexity.cpp pin.cpp plugin_check.cpp plugin_list.cpp plugin_store.cpp
  profile.cpp quantize.cpp routing.cpp run.cpp scoring.cpp serve.cpp speed.cpp
  streams.cpp supervisor.cpp tokenize.cpp user_text.cpp values.cpp)
tenon_use_unity_build(tenon_cli)
target_link_libraries(tenon_cli PRIVATE
  Tenon::tenon Tenon::abi tenon_file_io tenon_server tenon_support
  CLI11::CLI11 nlohmann_json::nlohmann_json spdlog::spdlog)

# Optimizing the parser would double its long build time, and gain nothing.
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_OPTIONS -O0)

# Left to itself, CMake pads the built program's run path with an empty entry, which the dynamic
# linker takes for the current folder.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set(origin $ORIGIN)
if(APPLE)
  set(origin @loader_path)
endif()
set_target_properties(tenon_cli PROPERTIES
  OUTPUT_NAME tenon
  INSTALL_RPATH ${origin}/${bin_to_lib}
  BUILD_WITH_INSTALL_RPATH ON)
