tenon_add_library(support SOURCES error.cpp PUBLIC fmt::fmt)
