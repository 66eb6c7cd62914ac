tenon_add_library(tokenizer
  SOURCES added_tokens.cpp bpe.cpp character_map.cpp normalizer.cpp pre_tokenizer.cpp regex.cpp
          text_stream.cpp tokenizer.cpp unicode.cpp unigram.cpp vocabulary.cpp word_pieces.cpp
  PUBLIC tenon_support
  PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc)
