tenon_add_library(chat
  SOURCES chat.cpp chat_template.cpp fitted_template.cpp generic_tools.cpp history.cpp
          json_values.cpp media_parts.cpp message_writer.cpp open_reasoning.cpp pair_prompt.cpp
          shown_schema.cpp template_traits.cpp tool_results.cpp
  PUBLIC tenon_jinja tenon_support
  PRIVATE tenon_grammar)
