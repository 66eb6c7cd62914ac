# A container may forbid the system call with which one test reads a memory policy.
tenon_add_test(runtime MAY_SKIP
  SOURCES executor_test.cpp placement_test.cpp profiler_test.cpp scaling_test.cpp
          stages_test.cpp thread_plan_test.cpp threads_test.cpp
  LIBRARIES tenon_tiny_checkpoint tenon_plugin_api)
