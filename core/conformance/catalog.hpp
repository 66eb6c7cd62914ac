#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "core/conformance/random.hpp"
#include "core/conformance/scenario.hpp"

namespace tenon::conformance {

struct Recipe {
  std::string name;  ///< Begins with the op: "linear/q4_k/ragged".
  std::function<Scenario(Random&)> make;
  bool is_costly = false;  ///< A costly variation, which gets only the first few checks.
};

/// The scenarios of the conformance kit, none of them built yet.
struct Catalog {
  /// Adds the recipe `make(args..., random)`.
  template <class Make, class... Args>
  Recipe& put(std::initializer_list<std::string_view> path, Make make, const Args&... args) {
    Recipe& recipe = recipes.emplace_back();
    for (const std::string_view part : path) {
      recipe.name.append(recipe.name.empty() ? "" : "/").append(part);
    }
    recipe.make = [=](Random& random) { return make(args..., random); };
    return recipe;
  }

  std::vector<Recipe> recipes;
};

/// embed and linear.
void add_matrix_recipes(Catalog& catalog);

/// The ops that need no matrix and no state.
void add_rowwise_recipes(Catalog& catalog);

void add_attention_recipes(Catalog& catalog);
void add_adapter_recipes(Catalog& catalog);
void add_expert_recipes(Catalog& catalog);
void add_recurrence_recipes(Catalog& catalog);

/// Whole models of two layers, of which only the logits are kept.
void add_fused_recipes(Catalog& catalog);

/// A layer with recurrence, adapters and experts, of which only the result is kept.
void add_hybrid_recipes(Catalog& catalog);

}  // namespace tenon::conformance
