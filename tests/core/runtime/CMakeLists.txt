tenon_add_test(runtime
  SOURCES executor_test.cpp placement_test.cpp profiler_test.cpp scaling_test.cpp
          thread_plan_test.cpp threads_test.cpp
  LIBRARIES tenon_tiny_checkpoint tenon_plugin_api)
