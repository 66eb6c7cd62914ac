tenon_add_test(runtime SOURCES executor_test.cpp placement_test.cpp threads_test.cpp
  LIBRARIES tenon_tiny_checkpoint)
