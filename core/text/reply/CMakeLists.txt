tenon_add_library(reply
  SOURCES chat_style.cpp code_blocks.cpp conventions.cpp prefill.cpp python_notation.cpp
          raw_arguments.cpp reply_builder.cpp reply_format.cpp reply_outline.cpp reply_reader.cpp
          tagged_parameters.cpp
          syntaxes/deepseek.cpp syntaxes/dsml.cpp syntaxes/gemma.cpp syntaxes/glm.cpp
          syntaxes/harmony.cpp syntaxes/hermes.cpp syntaxes/inkling.cpp syntaxes/kimi.cpp
          syntaxes/llama.cpp syntaxes/minimax.cpp syntaxes/mistral_list.cpp
          syntaxes/mistral_names.cpp syntaxes/muse.cpp syntaxes/pythonic.cpp syntaxes/xml.cpp
  PUBLIC tenon_chat tenon_grammar tenon_tokenizer)

# Each syntax uses the same private names for the same parts.
file(GLOB syntaxes syntaxes/*.cpp)
set_source_files_properties(${syntaxes} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
