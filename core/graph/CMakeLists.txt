tenon_add_library(graph
  SOURCES dense_ops.cpp encoding.cpp expert_ops.cpp graph.cpp node.cpp stateful_ops.cpp tensor.cpp
  PUBLIC tenon_abi tenon_support)
