tenon_add_library(grammar
  SOURCES char_set.cpp constraint.cpp grammar.cpp json_document.cpp lexicon.cpp matcher.cpp
          notation.cpp number_range.cpp number_rules.cpp parser.cpp pattern.cpp pattern_parser.cpp
          schema.cpp schema_arrays.cpp schema_objects.cpp schema_overlap.cpp schema_terms.cpp
          stacks.cpp string_rules.cpp
  PUBLIC tenon_support nlohmann_json::nlohmann_json
  PRIVATE tenon_tokenizer Boost::url)
