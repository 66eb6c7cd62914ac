add_subdirectory(model)

tenon_add_library(engine
  SOURCES engine.cpp engine_core.cpp mask_budget.cpp parallel_sampling.cpp
          cache/cache_manager.cpp cache/page_hash.cpp cache/page_pool.cpp cache/prefix_cache.cpp
          drafting/draft_model.cpp drafting/draft_runner.cpp drafting/ngram_matcher.cpp
          drafting/prompt_lookup.cpp drafting/row_shares.cpp drafting/speculator.cpp
          requests/sequence.cpp requests/sequence_images.cpp
          scheduler/admission.cpp scheduler/row_assignment.cpp
          scheduler/scheduler.cpp scheduler/step_budget.cpp
          tasks/capture.cpp tasks/embed.cpp tasks/generate.cpp tasks/score.cpp
          vision/encoder_queue.cpp vision/vision_encoder.cpp
  PUBLIC tenon_model tenon_sampling tenon_sha256 tenon_vision_models)
