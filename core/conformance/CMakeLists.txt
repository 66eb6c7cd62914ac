tenon_add_library(conformance
  SOURCES adapter_recipes.cpp attention_questions.cpp attention_recipes.cpp coded_blocks.cpp
          compare.cpp dense_questions.cpp divergence.cpp expert_recipes.cpp float_mode.cpp
          fused_recipes.cpp guarded_value.cpp hybrid_recipes.cpp ingredients.cpp kit.cpp
          known_answers.cpp lattice_blocks.cpp layer_questions.cpp lender.cpp made_up_model.cpp
          matrix_recipes.cpp question.cpp recurrence_recipes.cpp resized_host.cpp rig_loading.cpp
          rig_running.cpp rowwise_recipes.cpp scenario.cpp schedule.cpp size_search.cpp
          sized_test.cpp unknowns.cpp weights.cpp
  PUBLIC tenon_models tenon_runtime)
