tenon_add_library(runtime
  SOURCES abi_node.cpp backend.cpp boundaries.cpp cpu_quota.cpp device.cpp executor.cpp
          placement.cpp precision.cpp step.cpp thread_pool.cpp topology.cpp weight_streaming.cpp
  PUBLIC tenon_graph
  PRIVATE PkgConfig::hwloc)
