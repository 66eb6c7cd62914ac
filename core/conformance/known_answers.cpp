// Each test builds one node and works out its answer in closed form, from weights whose values are
// known. The shapes are those of real models, which even a narrow plugin accepts.

#include "core/conformance/known_answers.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <string>
#include <utility>

#include "core/conformance/compare.hpp"
#include "core/conformance/question.hpp"
#include "core/conformance/weights.hpp"
#include "core/support/error.hpp"

namespace tenon::conformance {
namespace {

Question embed(const Encoding& encoding, uint32_t index) {
  Question q;
  const KnownWeight table = make_weight(encoding, 16, width, Fill::unit, q.random);
  q.draw_tokens(table.values.rows, q.random);
  q.expect(q.graph.embed("embed", q.graph.add_weight(table.tensor), {index}),
           [&](uint32_t row, uint32_t i) {
             return table.values[index == TENON_EMBED_BY_TOKEN ? q.tokens[row] : row][i];
           });
  return q;
}

Question select_rows() {
  Question q;
  const Matrix x = q.draw(width);
  q.expect(q.graph.select_rows("select_rows", q.input(x, {})),
           [&](uint32_t row, uint32_t i) { return x[row][i]; });
  return q;
}

Question linear(const Encoding& encoding, bool exact, bool biased) {
  Question q;
  q.quantizes_exactly = exact;
  const KnownWeight matrix = make_weight(encoding, 64, width, Fill::product, q.random);
  const KnownWeight bias = make_vector(matrix.values.rows, 0, q.random);
  const Matrix x = exact ? quantize_exactly(q.draw(width)) : q.draw(width);
  Affine product{q.graph.add_weight(matrix.tensor)};
  if (biased) product.bias = q.graph.add_weight(bias.tensor);
  q.expect(q.graph.linear("linear", q.input(x, {}), product), [&](uint32_t row, uint32_t i) {
    return dot(x[row], matrix.values[i]) + (biased ? bias.values[0][i] : 0);
  });
  return q;
}

/// A row is a wave that is whole periods long, so its mean is its offset, and its variance is half
/// the square of its height.
Question norm(uint32_t kind) {
  Question q;
  constexpr double epsilon = 0.125;
  const bool centres = kind == TENON_NORM_LAYER;
  const auto offset = [](uint32_t row) { return 0.25 * row; };
  const auto wave = [](uint32_t row, uint32_t i) {
    return (row + 1) * std::cos(2 * std::numbers::pi * (row + 3) * i / width);
  };
  const Matrix x =
      tabulate(q.rows(), width, [&](auto r, auto i) { return offset(r) + wave(r, i); });
  const KnownWeight gain = make_vector(width, 1, q.random);
  const KnownWeight bias = make_vector(width, 0, q.random);
  Affine affine{q.graph.add_weight(gain.tensor)};
  if (centres) affine.bias = q.graph.add_weight(bias.tensor);
  q.expect(q.graph.norm("norm", q.input(x, {}), affine, {kind, width, epsilon}),
           [&](uint32_t row, uint32_t i) {
             const double left = centres ? 0 : offset(row);
             const double power = left * left + (row + 1) * (row + 1) / 2.0;
             return (left + wave(row, i)) / std::sqrt(power + epsilon) * gain.values[0][i] +
                    (centres ? bias.values[0][i] : 0);
           });
  return q;
}

double sigmoid_of_gelu(double x) {
  return sigmoid(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x));
}

double activated(uint32_t function, double x, double factor) {
  switch (function) {
    case TENON_ACTIVATION_SILU: return factor * x * sigmoid(x);
    case TENON_ACTIVATION_GELU_TANH: return factor * x * sigmoid_of_gelu(x);
    case TENON_ACTIVATION_GELU_ERF: return factor * x * (1 + std::erf(x * std::sqrt(0.5))) / 2;
    case TENON_ACTIVATION_SIGMOID: return factor * sigmoid(x);
    case TENON_ACTIVATION_SOFT_CAP: return factor * (2 * sigmoid(2 * x) - 1);
    case TENON_ACTIVATION_CLAMP: return factor * x / std::max(std::abs(x), 1.0);
    default:
      x = std::min(x, 1.0);
      return (factor / std::max(std::abs(factor), 1.0) + 1) * x * sigmoid(2 * x);
  }
}

/// The limit is 1, and the slope 2.
Question activation(uint32_t function, bool gated) {
  Question q;
  const Matrix x = q.draw(width);
  const Matrix factor = gated ? q.draw(width) : Matrix(q.rows(), width, 1);
  const Operand first = q.input(x, {});
  const auto second = gated ? std::optional(q.input(factor, {})) : std::nullopt;
  q.expect(
      q.graph.activation("activation", first, second, {function, 1, 2}),
      [&](uint32_t row, uint32_t i) { return activated(function, x[row][i], factor[row][i]); });
  return q;
}

Question mul(bool by_vector, uint32_t columns) {
  Question q;
  const Matrix x = q.draw(width);
  const Matrix factor = q.draw(columns);
  const Operand first = q.input(x, {});
  const WeightId vector = q.graph.add_weight(tensor_from_floats("factor", factor[0]));
  q.expect(by_vector ? q.graph.mul_by_vector("mul", first, vector)
                     : q.graph.mul("mul", first, q.input(factor, {})),
           [&](uint32_t row, uint32_t i) {
             return x[row][i] * factor[by_vector ? 0 : row][i % columns];
           });
  return q;
}

Question add() {
  Question q;
  const Matrix a = q.draw(width);
  const Matrix b = q.draw(width);
  const Operand first = q.input(a, {});
  q.expect(q.graph.add("add", first, q.input(b, {})),
           [&](uint32_t row, uint32_t i) { return a[row][i] + b[row][i]; });
  return q;
}

/// A pair is a complex number, which its position turns.
Question rope(uint32_t pairing, uint32_t head_dim) {
  constexpr uint32_t first_position = 1000;
  Question q(few_rows, first_position);
  const uint32_t pairs = head_dim / 2;
  const Matrix frequencies =
      tabulate(1, pairs, [&](uint32_t, uint32_t i) { return std::pow(1e-4, 1.0 * i / pairs); });
  const WeightId weight = q.graph.add_weight(tensor_from_floats("frequencies", frequencies[0]));
  const Matrix x = q.draw(width);
  const uint32_t gap = pairing == TENON_ROPE_ADJACENT ? 1 : pairs;
  q.expect(q.graph.rope("rope", q.input(x, {}), weight, {pairing, head_dim, 1}),
           [&](uint32_t row, uint32_t i) {
             const bool is_second = i / gap % 2 == 1;
             const uint32_t first = is_second ? i - gap : i;
             const uint32_t pair = first % head_dim / (gap == 1 ? 2 : 1);
             const float angle = static_cast<float>(first_position + row) * frequencies[0][pair];
             const auto turned = std::complex<double>(x[row][first], x[row][first + gap]) *
                                 std::polar<double>(1, angle);
             return is_second ? turned.imag() : turned.real();
           });
  return q;
}

/// Keys or values that every cache format holds exactly: once rotated, they are 4-bit levels.
Matrix draw_storable(Question& q, uint32_t head_dim) {
  static constexpr std::array<float, 8> levels{6, 18, 31, 45, 60, 77, 98, 127};
  return unrotate(tabulate(q.rows(), head_dim, [&](uint32_t row, uint32_t i) {
    return q.random.sign() * levels[i % 32 == row % 32 ? 7 : q.random.between(0, 7)] / 16;
  }));
}

/// All the query heads share one key head, and the rows cross into a second page. If `is_plain`,
/// there are no window, leading positions, soft cap or sinks.
Question attention(const char* format, uint32_t head_dim, bool is_plain) {
  Question q(page_tokens + 4);
  const Matrix keys = draw_storable(q, head_dim);
  const Matrix values = draw_storable(q, head_dim);
  const Matrix queries = q.draw(width);
  const uint32_t heads = width / head_dim;
  const KnownWeight sinks = make_vector(heads, 1, q.random);
  const auto op = is_plain ? tenon_attention_attributes{heads, 0, 0.125F}
                           : tenon_attention_attributes{heads, 9, 0.125F, 3, 2};
  const Matrix shares = tabulate(q.rows() * heads, q.rows(), [&](uint32_t query, uint32_t seen) {
    const uint32_t row = query / heads;
    if (seen > row || (!is_plain && seen >= op.leading && seen + op.window <= row)) return 0.0;
    const auto head = queries[row].subspan(query % heads * head_dim, head_dim);
    const double score = op.scale * dot(head, keys[seen]);
    return std::exp(is_plain ? score : op.soft_cap * std::tanh(score / op.soft_cap));
  });

  const PoolId pool = q.graph.add_pool({format, 1, head_dim, {op.window, op.leading}});
  const Operand first = q.input(keys, {});
  q.graph.kv_write("kv_write", first, q.input(values, {}), pool);
  std::optional<WeightId> weight;
  if (!is_plain) weight = q.graph.add_weight(sinks.tensor);
  q.expect(q.graph.attention("attention", q.input(queries, {}), pool, op, weight),
           [&](uint32_t row, uint32_t i) {
             const auto share = shares[row * heads + i / head_dim];
             double sum = 0;
             double total = is_plain ? 0 : std::exp(sinks.values[0][i / head_dim]);
             for (uint32_t seen = 0; seen <= row; ++seen) {
               sum += double{share[seen]} * values[seen][i % head_dim];
               total += share[seen];
             }
             return sum / total;
           });
  return q;
}

/// Returns false if the device refuses the question.
bool ask(const DeviceRef& device, const std::string& topic, const Question& question) {
  try {
    const Schedule schedule = with_last_row_apart(question);
    Rig rig(question.graph, limits_for(question, schedule), device);
    if (!rig.refusal().empty()) return false;
    rig.load(question.graph.weights());
    expect_accurate(question, rig, rig.run(question, schedule), question.answers);
    return true;
  } catch (const Error& error) {
    fail(ErrorKind::backend, "{} fails the known-answer test of {}: {}", device.name(), topic,
         error.what());
  }
}

size_t ask_all(const DeviceRef& device) {
  size_t answered = 0;
  const auto test = [&](std::string_view op, std::string_view variant, const Question& question) {
    answered += ask(device, fmt::format("{} ({})", op, variant), question) ? 1 : 0;
  };
  for (const Encoding& encoding : known_encodings()) {
    test("embed", encoding.name, embed(encoding, TENON_EMBED_BY_TOKEN));
    test("linear", encoding.name, linear(encoding, false, true));
    test("linear", encoding.name, linear(encoding, true, false));
  }
  test("embed", "f32, by position", embed(f32_encoding(), TENON_EMBED_BY_POSITION));
  test("select_rows", "f32", select_rows());
  test("norm", "rms", norm(TENON_NORM_RMS));
  test("norm", "layer", norm(TENON_NORM_LAYER));
  test("add", "f32", add());
  for (const bool gated : {false, true}) {
    test("activation", "silu", activation(TENON_ACTIVATION_SILU, gated));
    test("activation", "gelu_tanh", activation(TENON_ACTIVATION_GELU_TANH, gated));
  }
  test("activation", "gelu_erf", activation(TENON_ACTIVATION_GELU_ERF, true));
  test("activation", "sigmoid", activation(TENON_ACTIVATION_SIGMOID, true));
  test("activation", "soft_cap", activation(TENON_ACTIVATION_SOFT_CAP, false));
  test("activation", "clamp", activation(TENON_ACTIVATION_CLAMP, false));
  test("activation", "clamped_swiglu", activation(TENON_ACTIVATION_CLAMPED_SWIGLU, true));
  for (const uint32_t columns : {1U, width}) {
    test("mul", "by a value", mul(false, columns));
    test("mul", "by a vector", mul(true, columns));
  }
  ask_layer_questions(test);
  for (const uint32_t head_dim : {64, 128}) {
    test("rope", "halves", rope(TENON_ROPE_HALVES, head_dim));
    test("rope", "adjacent", rope(TENON_ROPE_ADJACENT, head_dim));
    for (const char* format :
         {TENON_STATE_KV_F16, TENON_STATE_KV_F32, TENON_STATE_KV_Q8, TENON_STATE_KV_Q4}) {
      test("attention with kv_write", format, attention(format, head_dim, true));
    }
  }
  test("attention with kv_write", "window, soft cap and sinks",
       attention(TENON_STATE_KV_F16, 64, false));
  return answered;
}

}  // namespace
}  // namespace tenon::conformance

void tenon::run_known_answer_tests(const DeviceRef& device) {
  if (conformance::ask_all(device) == 0) {
    fail(ErrorKind::backend, "{} refuses every known-answer test, so nothing shows that it works",
         device.name());
  }
}
