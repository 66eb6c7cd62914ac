tenon_add_library(chat
  SOURCES chat.cpp chat_template.cpp fitted_template.cpp history.cpp json_values.cpp
          message_writer.cpp shown_schema.cpp template_traits.cpp tool_results.cpp
  PUBLIC tenon_jinja tenon_support
  PRIVATE tenon_grammar)
