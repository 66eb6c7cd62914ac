tenon_add_library(conformance
  SOURCES adapter_recipes.cpp argument_arena.cpp attention_recipes.cpp attention_suites.cpp
          coded_blocks.cpp compare.cpp dense_suites.cpp divergence.cpp expert_recipes.cpp
          float_mode.cpp fused_recipes.cpp generators.cpp guarded_value.cpp hybrid_recipes.cpp
          kit.cpp known_answers.cpp lattice_blocks.cpp layer_suites.cpp matrix_recipes.cpp
          recurrence_recipes.cpp resized_host.cpp rig_loading.cpp rig_running.cpp
          rowwise_recipes.cpp scenario.cpp schedule.cpp size_search.cpp sized_test.cpp
          synthetic_model.cpp test_case.cpp unknowns.cpp weights.cpp
  PUBLIC tenon_models tenon_runtime)
