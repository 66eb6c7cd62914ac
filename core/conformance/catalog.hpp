#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/conformance/random.hpp"
#include "core/conformance/scenario.hpp"

namespace tenon::conformance {

struct Recipe {
  std::string name;  ///< Begins with the op: "linear/q4_k/ragged".
  std::function<Scenario(Random&)> make;
  bool is_brief = false;  ///< A costly variation, which gets only the first few checks.
};

/// Each op alone.
std::vector<Recipe> op_recipes();

/// Whole models of two layers, of which only the logits are kept.
std::vector<Recipe> fused_recipes();

}  // namespace tenon::conformance
