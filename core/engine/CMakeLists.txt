tenon_add_library(engine
  SOURCES admission.cpp cache_fit.cpp context_lookup.cpp drafter.cpp embedding.cpp engine.cpp
          model.cpp model_options.cpp model_plan.cpp page_budget.cpp page_cache.cpp page_pool.cpp
          plan_memory.cpp prefix_tree.cpp row_shares.cpp scheduler.cpp sequence.cpp speculation.cpp
          step_budget.cpp turns.cpp
  PUBLIC tenon_models tenon_runtime tenon_sampling)
