#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "core/conformance/random.hpp"
#include "core/conformance/scenario.hpp"

namespace tenon::conformance {

struct Fixture {
  std::string name;  ///< Begins with the op: "linear/q4_k/ragged".
  std::function<Scenario(Random&)> make;
  bool is_costly = false;  ///< A costly variation, which gets only the first few checks.
};

/// The scenarios of the conformance kit, none of them built yet.
struct FixtureRegistry {
  /// Adds the fixture `make(args..., random)`.
  template <class Make, class... Args>
  Fixture& put(std::initializer_list<std::string_view> path, Make make, const Args&... args) {
    Fixture& fixture = fixtures.emplace_back();
    for (const std::string_view part : path) {
      fixture.name.append(fixture.name.empty() ? "" : "/").append(part);
    }
    fixture.make = [=](Random& random) { return make(args..., random); };
    return fixture;
  }

  std::vector<Fixture> fixtures;
};

/// embed and linear.
void add_matrix_fixtures(FixtureRegistry& registry);

/// The ops that need no matrix and no state.
void add_rowwise_fixtures(FixtureRegistry& registry);

/// The ops on the runs of a row: concat, sum, softmax and mix.
void add_run_fixtures(FixtureRegistry& registry);

void add_argmax_fixtures(FixtureRegistry& registry);
void add_attention_fixtures(FixtureRegistry& registry);
void add_latent_fixtures(FixtureRegistry& registry);
void add_adapter_fixtures(FixtureRegistry& registry);
void add_expert_fixtures(FixtureRegistry& registry);
void add_recurrence_fixtures(FixtureRegistry& registry);

/// Whole models of two layers, of which only the logits are kept.
void add_fused_fixtures(FixtureRegistry& registry);

/// A layer with recurrence, adapters and experts, of which only the result is kept.
void add_hybrid_fixtures(FixtureRegistry& registry);

}  // namespace tenon::conformance
