tenon_add_library(support SOURCES error.cpp thread.cpp PUBLIC fmt::fmt Threads::Threads)
