tenon_add_library(graph SOURCES encoding.cpp graph.cpp tensor.cpp PUBLIC tenon_abi tenon_support)
