// What the known-answer tests are written with.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "core/conformance/scenario.hpp"

namespace tenon::conformance {

inline constexpr uint32_t width = 256;
inline constexpr uint32_t few_rows = 14;

/// One sequence. Its last row runs alone, and the others together.
struct Question : Scenario {
  explicit Question(uint32_t count = few_rows, uint32_t first_position = 0)
      : Scenario({{count, count / 2, first_position}}) {}

  Matrix draw(uint32_t columns) { return normal_matrix(rows(), columns, random); }

  template <class Element>
  void expect(Operand result, Element element) {
    keep(result);
    answers[result.value] = tabulate(rows(), result.columns, element);
  }

  Random random{0, "known answers"};
  Values answers;
};

inline double dot(std::span<const float> a, std::span<const float> b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += double{a[i]} * b[i];
  return sum;
}

inline double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

using Ask = std::function<void(std::string_view op, std::string_view variant, const Question&)>;

/// Those of adapters, experts and recurrence.
void ask_layer_questions(const Ask& ask);

}  // namespace tenon::conformance
