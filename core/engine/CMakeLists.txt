tenon_add_library(engine
  SOURCES engine.cpp model.cpp page_cache.cpp scheduler.cpp sequence.cpp
  PUBLIC tenon_models tenon_runtime tenon_sampling)
