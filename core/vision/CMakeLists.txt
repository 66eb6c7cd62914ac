tenon_add_library(vision
  SOURCES patches.cpp resize.cpp tiling.cpp
  PUBLIC tenon_sha256 tenon_support)
