tenon_add_library(jinja
  SOURCES access.cpp builtins.cpp evaluation.cpp expression_parser.cpp filters.cpp formatting.cpp
          frames.cpp functions.cpp interpreter.cpp lexer.cpp methods.cpp operators.cpp parser.cpp
          printing.cpp sandbox.cpp sequence_filters.cpp storage.cpp strings.cpp template.cpp
          tests.cpp unicode.cpp value.cpp
  PUBLIC tenon_support
  PRIVATE PkgConfig::utf8proc)
