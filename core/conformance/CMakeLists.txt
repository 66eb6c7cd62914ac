tenon_add_library(conformance
  SOURCES attention_recipes.cpp compare.cpp divergence.cpp float_mode.cpp fused_recipes.cpp
          guarded_value.cpp ingredients.cpp kit.cpp known_answers.cpp lender.cpp made_up_model.cpp
          matrix_recipes.cpp resized_host.cpp rig_loading.cpp rig_running.cpp rowwise_recipes.cpp
          scenario.cpp schedule.cpp unknowns.cpp weights.cpp
  PUBLIC tenon_models tenon_runtime)
