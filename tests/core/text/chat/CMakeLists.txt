add_executable(render_chat render_chat.cpp)
target_compile_options(render_chat PRIVATE -O0)
target_link_libraries(render_chat PRIVATE tenon_chat nlohmann_json::nlohmann_json)

tenon_add_test(chat SOURCES chat_template_test.cpp LIBRARIES tenon_chat Threads::Threads)
