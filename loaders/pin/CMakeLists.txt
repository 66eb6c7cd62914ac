tenon_add_library(pin
  SOURCES pin.cpp
  PUBLIC tenon_model_files tenon_support)
