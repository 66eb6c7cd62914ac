// The known answers of the ops that keep no state. Each test builds one node and works out its
// answer in closed form, from weights whose values are known.

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <functional>
#include <limits>
#include <numeric>
#include <optional>
#include <utility>

#include "core/conformance/test_case.hpp"

namespace tenon::conformance {
namespace {

/// Every other token is one of the last, where an index is likeliest to overflow.
void embed_by_token(const Encoding& encoding, TestCase& tc) {
  const uint32_t height = tc.size.outputs;
  const TiledWeight table =
      tc.draw_matrix(encoding, height, whole_blocks(tc.size.columns, encoding));
  for (uint32_t row = 0; row < tc.rows(); ++row) {
    const auto last = static_cast<int>(height - 1);
    tc.tokens[row] = row == 0 ? last : tc.random.between(row % 2 == 0 ? last - last / 32 : 0, last);
  }
  tc.expect(tc.graph.embed("embed", tc.graph.add_weight(table.tensor), {TENON_EMBED_BY_TOKEN}),
            [&](uint32_t row, uint32_t i) { return table[tc.tokens[row]][i]; });
}

void embed_by_position(TestCase& tc) {
  const uint32_t end = tc.size.first_position + tc.size.history + tc.size.rows;
  const TiledWeight table =
      tc.draw_matrix(f32_encoding(), std::max(end, tc.size.outputs), tc.size.columns);
  tc.expect(tc.graph.embed("embed", tc.graph.add_weight(table.tensor), {TENON_EMBED_BY_POSITION}),
            [&](uint32_t row, uint32_t i) { return table[tc.position_of(row)][i]; });
}

void select_rows_case(TestCase& tc) {
  // As when a prompt is scored. Only rows that are outputs can show a dependence on the batch.
  if (tc.size.sequences == 1 && tc.rows() > 64) tc.sequences.front().outputs = tc.rows();
  const FloatMatrix x = tc.draw(tc.size.columns);
  tc.expect(tc.graph.select_rows("select_rows", tc.input(x, {})),
            [&](uint32_t row, uint32_t i) { return x[row][i]; });
}

/// Each row has a winner in a known column, and a rival that it must beat in another.
void argmax_case(TestCase& tc) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  struct Contest {
    float winner;
    float rival;
    bool is_tie;  ///< If so, the winner comes first. Otherwise the rival does.
  };
  static constexpr std::array contests{Contest{9, 9, true},
                                       Contest{9, 8.999999F, false},
                                       Contest{-0.0F, 0, true},
                                       Contest{nan, infinity, false},
                                       Contest{infinity, infinity, true},
                                       Contest{-nan, nan, true},
                                       Contest{-0.5F, -infinity, false}};

  tc.spreads_nan = true;
  tc.sequences.front().outputs = tc.rows();
  FloatMatrix x = tc.draw(tc.size.columns);
  for (float& element : x.values) element = -1 - std::abs(element);
  FloatMatrix y(x.rows, 2);
  const auto last = static_cast<int>(x.columns - 1);
  for (uint32_t row = 0; row < x.rows; ++row) {
    const Contest& contest = contests[tile_index(row, contests.size())];
    const int late = row < 2 ? last : tc.random.between(last / 2 + 1, last);
    const int early = tc.random.between(0, last / 2);
    const int winner = contest.is_tie ? early : late;
    x[row][early + late - winner] = contest.rival;
    x[row][winner] = y[row][1] = contest.winner;
    y[row][0] = static_cast<float>(winner);
  }
  tc.expect(tc.graph.argmax("argmax", tc.input(x, {}, RowSet::outputs)),
            [&](uint32_t row, uint32_t i) { return y[row][i]; });
}

struct LinearOptions {
  bool is_exact;
  bool is_biased;
  RowSet rows = RowSet::all;
  uint32_t matrices = 1;
};

void linear_case(const Encoding& encoding, LinearOptions options, TestCase& tc) {
  tc.quantizes_exactly = options.is_exact;
  if (options.rows == RowSet::outputs) tc.sequences.front().outputs = tc.rows();
  const uint32_t columns = whole_blocks(tc.size.columns, encoding);
  FloatMatrix x = tc.draw_distinct(columns);
  if (options.is_exact) x = quantize_exactly(std::move(x));
  std::vector<Affine> weights;
  std::vector<FloatMatrix> results;
  for (uint32_t index = 0; index < options.matrices; ++index) {
    const TiledWeight matrix = tc.draw_matrix(encoding, tc.size.outputs, columns);
    weights.push_back({tc.graph.add_weight(matrix.tensor)});
    FloatMatrix& y = results.emplace_back(product(x, matrix));
    if (!options.is_biased) continue;
    const FloatMatrix bias = tc.draw_vector(tc.size.outputs, 0);
    weights.back().bias = tc.add_vector(bias);
    for (uint32_t row = 0; row < y.rows; ++row) {
      std::ranges::transform(y[row], bias[0], y[row].begin(), std::plus());
    }
  }
  const auto outputs = tc.graph.linear("linear", tc.tiled_input(x, options.rows), weights);
  for (uint32_t index = 0; index < options.matrices; ++index) {
    tc.expect_tiled(outputs[index], results[index]);
  }
}

/// Each head of `width` columns has a mean and a spread of its own, and epsilon is large enough to
/// matter.
void norm_case(uint32_t kind, uint32_t width, TestCase& tc) {
  constexpr double epsilon = 0.125;
  const uint32_t heads = tc.size.columns / width;
  const bool centres = kind == TENON_NORM_LAYER;
  FloatMatrix x = tc.draw(tc.rows() * heads, width);
  FloatMatrix normalized(x.rows, width);
  for (uint32_t row = 0; row < x.rows; ++row) {
    const auto level = static_cast<float>(tile_index(row, 14));
    for (float& element : x[row]) element = level / 4 + (level + 1) * element;
    const double mean = centres ? std::accumulate(x[row].begin(), x[row].end(), 0.0) / width : 0;
    const double squares = dot(x[row], x[row]);
    const double scale = kind == TENON_NORM_L2_CLIP
                             ? std::min(1 / (std::sqrt(squares) + epsilon), 1.0)
                             : 1 / std::sqrt(squares / width - mean * mean + epsilon);
    std::ranges::transform(x[row], normalized[row].begin(), [&](float element) {
      return static_cast<float>((element - mean) * scale);
    });
  }
  const FloatMatrix gain = tc.draw_vector(width, 1);
  const FloatMatrix bias = tc.draw_vector(width, 0);
  Affine affine{tc.add_vector(gain)};
  if (centres) affine.bias = tc.add_vector(bias);
  for (uint32_t row = 0; row < x.rows; ++row) {
    for (uint32_t i = 0; i < width; ++i) {
      normalized[row][i] = normalized[row][i] * gain[0][i] + (centres ? bias[0][i] : 0);
    }
  }
  x.reshape(tc.rows(), heads * width);
  normalized.reshape(x.rows, x.columns);
  tc.expect(tc.graph.norm("norm", tc.input(x, {}), affine, {kind, width, epsilon}),
            [&](uint32_t row, uint32_t i) { return normalized[row][i]; });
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
    case TENON_ACTIVATION_RELU_SQUARED: return factor * x * (x + std::abs(x)) / 2;
    case TENON_ACTIVATION_CLIP: return factor * std::max(std::min(x, 1.0), -0.5);
    case TENON_ACTIVATION_CLAMPED_SILU:
      return factor / std::max(std::abs(factor), 1.0) * std::min(x, 1.0) *
             sigmoid(std::min(x, 1.0));
    case TENON_ACTIVATION_CAPPED_SWIGLU:
      return (2 * sigmoid(2 * x) - 1) * sigmoid(x) * (4 * sigmoid(factor) - 2);
    case TENON_ACTIVATION_SIGNED_SQRT:
      return factor * x / std::abs(x) * std::max(std::pow(x * x, 0.25), 1.0);
    default:
      x = std::min(x, 1.0);
      return (factor / std::max(std::abs(factor), 1.0) + 1) * x * sigmoid(2 * x);
  }
}

/// The limit is 1, and the slope 2. A clip's lower bound is -0.5.
void activation_case(uint32_t function, bool gated, TestCase& tc) {
  const FloatMatrix x = tc.draw(tc.size.columns);
  const FloatMatrix factor = gated ? tc.draw(x.columns) : FloatMatrix(tc.rows(), x.columns, 1);
  const Operand first = tc.input(x, {});
  const auto second = gated ? std::optional(tc.input(factor, {})) : std::nullopt;
  const float slope = function == TENON_ACTIVATION_CLIP ? -0.5F : 2;
  tc.expect(
      tc.graph.activation("activation", first, second, {function, 1, slope}),
      [&](uint32_t row, uint32_t i) { return activated(function, x[row][i], factor[row][i]); });
}

/// `factors` is 0 for one for each column.
void mul_case(bool by_vector, uint32_t factors, TestCase& tc) {
  const FloatMatrix x = tc.draw(tc.size.columns);
  const FloatMatrix factor = tc.draw(by_vector ? 1 : tc.rows(), factors > 0 ? factors : x.columns);
  const Operand first = tc.input(x, {});
  tc.expect(by_vector ? tc.graph.mul_by_vector("mul", first, tc.add_vector(factor))
                      : tc.graph.mul("mul", first, tc.input(factor, {})),
            [&](uint32_t row, uint32_t i) {
              return x[row][i] * factor[by_vector ? 0 : row][i / (x.columns / factor.columns)];
            });
}

void add_case(TestCase& tc) {
  const FloatMatrix a = tc.draw(tc.size.columns);
  const FloatMatrix b = tc.draw(tc.size.columns);
  const Operand first = tc.input(a, {});
  tc.expect(tc.graph.add("add", first, tc.input(b, {})),
            [&](uint32_t row, uint32_t i) { return a[row][i] + b[row][i]; });
}

void supply_rows_case(uint32_t mode, TestCase& tc) {
  tc.add_images();
  const FloatMatrix x = tc.draw(tc.size.columns);
  const FloatMatrix rows = tc.draw(tc.size.columns);
  const FloatMatrix marks =
      tabulate(tc.rows(), 1, [&](uint32_t row, uint32_t) { return tc.is_in_image(row); });
  const Operand first = tc.input(x, {});
  tc.expect(tc.graph.supply_rows("supply_rows", first, tc.input(rows, {}), {mode}),
            [&](uint32_t row, uint32_t i) {
              if (marks[row][0] == 0) return x[row][i];
              return mode == TENON_SUPPLY_ADDS ? x[row][i] + rows[row][i] : rows[row][i];
            });
}

/// RoPE as a complex multiplication: each pair is rotated by its position times its frequency.
void rope_case(uint32_t pairing, uint32_t head_dim, bool has_axes, TestCase& tc,
               uint32_t stride = 1) {
  if (has_axes) tc.add_images();
  const uint32_t pairs = head_dim / 2;
  const FloatMatrix frequencies =
      tabulate(1, pairs, [&](uint32_t, uint32_t i) { return std::pow(1e-4, 1.0 * i / pairs); });
  const FloatMatrix x = tc.draw(std::max(tc.size.columns, head_dim));
  const uint32_t gap = pairing == TENON_ROPE_ADJACENT ? 1 : pairs;
  FloatMatrix y(x.rows, x.columns);
  for (uint32_t row = 0; row < x.rows; ++row) {
    const uint32_t position = tc.position_of(row) / stride * stride;
    const ImageSpan* image = tc.image_up_to(row);
    for (uint32_t pair = 0; pair < pairs; ++pair) {
      const uint32_t own = image != nullptr ? image->coordinates_at(position)[pair % 3] : position;
      const float angle = static_cast<float>(own) * frequencies[0][pair];
      const std::complex<double> turn = std::polar<double>(1, angle);
      for (uint32_t i = gap == 1 ? 2 * pair : pair; i < x.columns; i += head_dim) {
        const auto turned = std::complex<double>(x[row][i], x[row][i + gap]) * turn;
        y[row][i] = static_cast<float>(turned.real());
        y[row][i + gap] = static_cast<float>(turned.imag());
      }
    }
  }
  std::optional<WeightId> axes;
  if (has_axes) axes = tc.add_vector(tabulate(1, pairs, [](auto, uint32_t i) { return i % 3; }));
  const Operand input = tc.input(x, {});
  const WeightId weight = tc.add_vector(frequencies);
  tc.expect(stride > 1
                ? tc.graph.strided_rope("rope", input, weight, {{pairing, head_dim, 1}, stride})
                : tc.graph.rope("rope", input, weight, {pairing, head_dim, 1}, axes),
            [&](uint32_t row, uint32_t i) { return y[row][i]; });
}

const char* family_of(const Encoding& encoding) {
  if (encoding.block_weights == 256) return "super-blocks";
  return encoding.block_weights == 1 && !encoding.is_grouped() ? "floats" : "blocks";
}

/// The large products have inputs that quantize exactly. That holds an int8 kernel to the limit of
/// f32, at which one wrong output shows among a vocabulary's.
void add_matrix_suites(std::vector<TestSuite>& suites) {
  const auto generator = [](const Encoding& encoding,
                            LinearOptions options) -> TestSuite::Generator {
    return [&encoding, options](TestCase& tc) { linear_case(encoding, options, tc); };
  };
  const SizeTarget head{Axis::outputs, largest_vocabulary};
  std::vector<TestSuite::Generator> on_output_rows;
  std::vector<TestSuite::Generator> fused_qkv;
  for (const Encoding& encoding : known_encodings()) {
    const std::string name(encoding.name);
    // A whole vocabulary of floats takes long to copy.
    const uint32_t vocabulary = encoding.block_weights == 1 ? 65'536 : largest_vocabulary;
    suites.push_back({"embed",
                      name,
                      {[&encoding](TestCase& tc) { embed_by_token(encoding, tc); }},
                      {.outputs = 16},
                      {long_step, wide_input, {Axis::vocabulary, vocabulary}},
                      family_of(encoding)});
    suites.push_back({"linear", name, {generator(encoding, {false, false})}, {.outputs = 64}});
    suites.push_back({"linear",
                      name,
                      {generator(encoding, {true, true}), generator(encoding, {true, false})},
                      {.outputs = 64},
                      {long_step, wide_input, head},
                      family_of(encoding)});
    on_output_rows.push_back(generator(encoding, {true, false, RowSet::outputs}));
    fused_qkv.push_back(generator(encoding, {true, false, RowSet::all, 3}));
  }
  suites.push_back({"linear",
                    "three_matrices",
                    std::move(fused_qkv),
                    {.outputs = 64},
                    {full_step, {Axis::outputs, 4096}},
                    "floats"});
  suites.push_back({"linear",
                    "output_rows",
                    std::move(on_output_rows),
                    {.outputs = 64},
                    {long_step, {Axis::outputs, 4096}},
                    "output_rows"});
  suites.push_back({"embed",
                    "by_position",
                    {embed_by_position},
                    {.outputs = 16},
                    {full_step, full_batch, {Axis::position, 32'768}},
                    "by_position"});
}

void add_activation_suites(std::vector<TestSuite>& suites) {
  const auto put = [&](const char* name, uint32_t function, bool gated) {
    // A soft cap is the one activation that runs on logits.
    const bool is_on_logits = function == TENON_ACTIVATION_SOFT_CAP;
    suites.push_back({"activation",
                      name,
                      {[=](TestCase& tc) { activation_case(function, gated, tc); }},
                      {},
                      {long_step, {Axis::columns, is_on_logits ? largest_vocabulary : 65'536}},
                      is_on_logits ? "logits" : ""});
  };
  put("silu", TENON_ACTIVATION_SILU, false);
  put("gelu_tanh", TENON_ACTIVATION_GELU_TANH, false);
  put("gated_silu", TENON_ACTIVATION_SILU, true);
  put("gated_gelu_tanh", TENON_ACTIVATION_GELU_TANH, true);
  put("gated_gelu_erf", TENON_ACTIVATION_GELU_ERF, true);
  put("gated_sigmoid", TENON_ACTIVATION_SIGMOID, true);
  put("soft_cap", TENON_ACTIVATION_SOFT_CAP, false);
  put("clamp", TENON_ACTIVATION_CLAMP, false);
  put("relu_squared", TENON_ACTIVATION_RELU_SQUARED, false);
  put("clip", TENON_ACTIVATION_CLIP, false);
  put("gated_clamped_swiglu", TENON_ACTIVATION_CLAMPED_SWIGLU, true);
  put("gated_clamped_silu", TENON_ACTIVATION_CLAMPED_SILU, true);
  put("gated_capped_swiglu", TENON_ACTIVATION_CAPPED_SWIGLU, true);
  put("signed_sqrt", TENON_ACTIVATION_SIGNED_SQRT, false);
}

}  // namespace

void add_dense_suites(std::vector<TestSuite>& suites) {
  add_matrix_suites(suites);
  const auto put = [&](const char* op, const char* variant, TestSuite::Generator generator) {
    suites.push_back({op, variant, {std::move(generator)}, {}, {long_step, wide_input}});
  };
  put("select_rows", "f32", select_rows_case);
  suites.back().targets.push_back(full_batch);
  put("supply_rows", "replaces", [](TestCase& tc) { supply_rows_case(TENON_SUPPLY_REPLACES, tc); });
  put("supply_rows", "adds", [](TestCase& tc) { supply_rows_case(TENON_SUPPLY_ADDS, tc); });
  put("argmax", "f32", argmax_case);
  suites.back().targets.back().top = largest_vocabulary;
  put("norm", "rms", [](TestCase& tc) { norm_case(TENON_NORM_RMS, tc.size.columns, tc); });
  put("norm", "layer", [](TestCase& tc) { norm_case(TENON_NORM_LAYER, tc.size.columns, tc); });
  put("norm", "rms_per_head", [](TestCase& tc) { norm_case(TENON_NORM_RMS, 64, tc); });
  suites.back().fewest_columns = 128;
  put("norm", "l2_clip", [](TestCase& tc) { norm_case(TENON_NORM_L2_CLIP, 2, tc); });
  put("add", "f32", add_case);
  add_activation_suites(suites);
  put("mul", "vector", [](TestCase& tc) { mul_case(true, 0, tc); });
  put("mul", "value", [](TestCase& tc) { mul_case(false, 0, tc); });
  put("mul", "column", [](TestCase& tc) { mul_case(false, 1, tc); });
  put("mul", "constant", [](TestCase& tc) { mul_case(true, 1, tc); });
  suites.back().family = "logits";
  suites.back().targets.back().top = largest_vocabulary;
  put("mul", "heads", [](TestCase& tc) { mul_case(false, 4, tc); });
  suites.back().family = "heads";

  for (const auto& [name, pairing] :
       {std::pair{"halves", TENON_ROPE_HALVES}, std::pair{"adjacent", TENON_ROPE_ADJACENT}}) {
    for (const uint32_t head_dim : {64, 128}) {
      suites.push_back(
          {"rope",
           name + ("_head" + std::to_string(head_dim)),
           {[head_dim, kind = pairing](TestCase& tc) { rope_case(kind, head_dim, false, tc); }},
           {.first_position = 1000},
           {long_step, full_batch, wide_input, {Axis::position, 1U << 20}}});
    }
  }
  put("rope", "axes", [](TestCase& tc) { rope_case(TENON_ROPE_HALVES, 64, true, tc); });
  suites.back().family = "axes";
  put("rope", "stride", [](TestCase& tc) { rope_case(TENON_ROPE_ADJACENT, 64, false, tc, 3); });
  suites.back().family = "stride";
}

}  // namespace tenon::conformance
