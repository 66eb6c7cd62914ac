tenon_add_library(quantize
  SOURCES encode.cpp importance.cpp
  PUBLIC tenon_graph)
tenon_add_library(calibration SOURCES calibration.cpp PUBLIC tenon_model tenon_quantize)
