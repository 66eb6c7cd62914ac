tenon_add_test(sampling
  SOURCES sampler_test.cpp distribution_test.cpp
  LIBRARIES tenon_sampling)

add_executable(sampling_driver driver.cpp)
target_link_libraries(sampling_driver PRIVATE tenon_sampling)

# Replaces operator new, so it is a program of its own.
tenon_add_test(sampling_allocation SOURCES allocation_test.cpp LIBRARIES tenon_sampling)
