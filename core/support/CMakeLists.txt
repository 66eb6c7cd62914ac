tenon_add_library(support
  SOURCES cgroups.cpp error.cpp size_text.cpp system_memory.cpp thread.cpp
  PUBLIC fmt::fmt Threads::Threads)
