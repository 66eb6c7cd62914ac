#include <array>
#include <cmath>

#include "core/conformance/fixture.hpp"
#include "core/conformance/generators.hpp"

namespace tenon::conformance {
namespace {

Scenario concat(uint32_t runs, Shape shape, Random& random) {
  Scenario s = three_sequences();
  const Operand first = input(s, shape, runs * (shape == Shape::ragged ? 37 : 512), random);
  const Operand second = input(s, shape, runs * (shape == Shape::ragged ? 5 : 64), random);
  s.keep(s.graph.concat("concat", {first, second, first}, runs));
  return s;
}

/// The elements have a mean, or else a sum could cancel to less than its rounding errors.
Scenario sum(Shape shape, Random& random) {
  Scenario s = three_sequences();
  const uint32_t width = shape == Shape::ragged ? 301 : 1024;
  const Operand x = input(s, shape, 3 * width, random);
  for (float& element : s.inputs.at(x.value).values) element += std::abs(element) / 2;
  s.keep(s.graph.sum("sum", x, {width}));
  return s;
}

Scenario softmax(const tenon_softmax_attributes& op, Shape shape, Random& random) {
  Scenario s = three_sequences();
  const uint32_t runs = shape == Shape::ragged ? 3 : op.width;
  s.keep(s.graph.softmax("softmax", input(s, shape, runs * op.width, random), op));
  return s;
}

Scenario mix(uint32_t runs, uint32_t sums, Shape shape, Random& random) {
  Scenario s = three_sequences();
  const Operand x = input(s, shape, runs * (shape == Shape::ragged ? 301 : 256), random);
  const Shape of_weights = shape == Shape::extreme ? Shape::plain : shape;
  s.keep(s.graph.mix("mix", x, input(s, of_weights, runs * sums, random), {runs}));
  return s;
}

}  // namespace

void add_run_fixtures(FixtureRegistry& registry) {
  for (const auto& [name, shape] : shapes) {
    registry.put({"concat/rows", name}, concat, 1U, shape);
    registry.put({"concat/heads", name}, concat, 5U, shape);
    registry.put({"sum", name}, sum, shape);
    registry.put({"softmax/runs", name}, softmax, tenon_softmax_attributes{19}, shape);
    registry.put({"softmax/sinkhorn", name}, softmax, tenon_softmax_attributes{4, 3, 0.01F}, shape);
    registry.put({"mix/square", name}, mix, 4U, 4U, shape);
  }
  registry.put({"mix/one_sum"}, mix, 5U, 1U, Shape::plain);
  registry.put({"mix/one_run"}, mix, 1U, 3U, Shape::ragged);
}

}  // namespace tenon::conformance
