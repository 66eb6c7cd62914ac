tenon_add_library(chat
  SOURCES chat_template.cpp json_values.cpp
  PUBLIC tenon_support
  PRIVATE tenon_jinja nlohmann_json::nlohmann_json)
