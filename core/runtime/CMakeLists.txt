tenon_add_library(runtime
  SOURCES abi_node.cpp backend.cpp barrier.cpp boundaries.cpp ceilings.cpp cpu_quota.cpp device.cpp
          executor.cpp executor_steps.cpp expert_split.cpp fitting.cpp footprint.cpp peak_loops.cpp
          placement.cpp placement_order.cpp precision.cpp profiler.cpp
          step.cpp thread_plan.cpp thread_pool.cpp topology.cpp weight_streaming.cpp
  PUBLIC tenon_graph
  PRIVATE PkgConfig::hwloc)
