tenon_add_library(support
  SOURCES base64.cpp cgroups.cpp error.cpp json_outline.cpp memory_account.cpp parse_number.cpp
          size_text.cpp system_memory.cpp thread.cpp utf8.cpp
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE FastFloat::fast_float OpenSSL::Crypto)
tenon_add_library(sha256 SOURCES sha256.cpp PRIVATE OpenSSL::Crypto)
