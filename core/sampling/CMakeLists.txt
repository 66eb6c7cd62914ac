tenon_add_library(sampling
  SOURCES distribution.cpp filters.cpp penalties.cpp sampler.cpp
  PUBLIC tenon_support)
