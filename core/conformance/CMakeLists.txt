tenon_add_library(conformance
  SOURCES adapter_fixtures.cpp argmax_fixtures.cpp argument_arena.cpp attention_fixtures.cpp
          attention_suites.cpp coded_blocks.cpp compare.cpp dense_suites.cpp divergence.cpp
          expert_fixtures.cpp
          float_mode.cpp fused_fixtures.cpp generators.cpp guarded_value.cpp harness_loading.cpp
          harness_running.cpp hybrid_fixtures.cpp kit.cpp known_answers.cpp lattice_blocks.cpp
          latent_fixtures.cpp latent_suites.cpp layer_suites.cpp matrix_fixtures.cpp
          recurrence_fixtures.cpp resized_host.cpp run_fixtures.cpp run_suites.cpp
          rowwise_fixtures.cpp scenario.cpp schedule.cpp size_search.cpp sized_test.cpp
          synthetic_model.cpp test_case.cpp unknowns.cpp weights.cpp
  PUBLIC tenon_models tenon_runtime)
