tenon_add_library(graph
  SOURCES builders.cpp costs.cpp encoding.cpp float_rows.cpp graph.cpp ops.cpp program.cpp
          shape_rules.cpp tensor.cpp
  PUBLIC tenon_abi tenon_support)
