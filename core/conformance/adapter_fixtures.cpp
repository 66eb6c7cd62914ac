#include <algorithm>
#include <array>
#include <limits>
#include <optional>

#include "core/conformance/fixture.hpp"
#include "core/conformance/generators.hpp"

namespace tenon::conformance {
namespace {

/// The node has no matrices for adapter 2, and has not heard of adapter 5.
Scenario lora(Shape shape, Random& random) {
  Scenario s({{133, 3, 0, 3},
              {5, 2, 0, 0},
              {11, 0, 0, 1},
              {3, 3, 0, 2},
              {1, 1, 0, 4},
              {2, 1, 0, 5},
              {4, 2, 0, 3}});
  const bool ragged = shape == Shape::ragged;
  const uint32_t inputs = ragged ? 541 : 128;
  const uint32_t outputs = ragged ? 555 : 192;
  const std::array<std::optional<LowRank>, 4> adapters{
      low_rank(s, inputs, ragged ? 1 : 8, outputs, random), std::nullopt,
      low_rank(s, inputs, ragged ? 7 : 16, outputs, random),
      low_rank(s, inputs, ragged ? 131 : 64, outputs, random)};
  const Operand x = input(s, shape, inputs, random);
  const Operand base = input(s, shape, outputs, random);
  // Adding a product with zeros would keep neither of these.
  for (const uint32_t sequence : {1, 3, 5}) {
    const uint32_t row = s.first_row(sequence + 1) - 1;
    std::ranges::fill(s.inputs.at(x.value)[row - 1], std::numeric_limits<float>::quiet_NaN());
    s.inputs.at(base.value)[row][base.first_column] = -0.0F;
  }
  s.keep(s.graph.lora("lora", x, base, adapters));
  return s;
}

}  // namespace

void add_adapter_fixtures(FixtureRegistry& registry) {
  for (const auto& [name, shape] : shapes) registry.put({"lora", name}, lora, shape);
}

}  // namespace tenon::conformance
