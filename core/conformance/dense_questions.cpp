// The known answers of the ops that keep no state. Each test builds one node and works out its
// answer in closed form, from weights whose values are known.

#include <algorithm>
#include <cmath>
#include <complex>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>

#include "core/conformance/question.hpp"

namespace tenon::conformance {
namespace {

/// Every other token is one of the last, where an index is likeliest to overflow.
void embed_by_token(const Encoding& encoding, Question& q) {
  const uint32_t height = q.size.outputs;
  const TiledWeight table = q.draw_matrix(encoding, height, whole_blocks(q.size.columns, encoding));
  for (uint32_t row = 0; row < q.rows(); ++row) {
    const auto last = static_cast<int>(height - 1);
    q.tokens[row] = row == 0 ? last : q.random.between(row % 2 == 0 ? last - last / 32 : 0, last);
  }
  q.expect(q.graph.embed("embed", q.graph.add_weight(table.tensor), {TENON_EMBED_BY_TOKEN}),
           [&](uint32_t row, uint32_t i) { return table[q.tokens[row]][i]; });
}

void embed_by_position(Question& q) {
  const uint32_t end = q.size.first_position + q.size.history + q.size.rows;
  const TiledWeight table =
      q.draw_matrix(f32_encoding(), std::max(end, q.size.outputs), q.size.columns);
  q.expect(q.graph.embed("embed", q.graph.add_weight(table.tensor), {TENON_EMBED_BY_POSITION}),
           [&](uint32_t row, uint32_t i) { return table[q.position_of(row)][i]; });
}

void select_rows(Question& q) {
  // As when a prompt is scored. Only rows that are outputs can show a dependence on the batch.
  if (q.size.sequences == 1 && q.rows() > 64) q.sequences.front().outputs = q.rows();
  const Matrix x = q.draw(q.size.columns);
  q.expect(q.graph.select_rows("select_rows", q.input(x, {})),
           [&](uint32_t row, uint32_t i) { return x[row][i]; });
}

struct LinearForm {
  bool is_exact;
  bool is_biased;
  RowSet rows = RowSet::all;
  uint32_t matrices = 1;
};

void linear(const Encoding& encoding, LinearForm form, Question& q) {
  q.quantizes_exactly = form.is_exact;
  if (form.rows == RowSet::outputs) q.sequences.front().outputs = q.rows();
  const uint32_t columns = whole_blocks(q.size.columns, encoding);
  Matrix x = q.draw_distinct(columns);
  if (form.is_exact) x = quantize_exactly(std::move(x));
  std::vector<Affine> weights;
  std::vector<Matrix> results;
  for (uint32_t index = 0; index < form.matrices; ++index) {
    const TiledWeight matrix = q.draw_matrix(encoding, q.size.outputs, columns);
    weights.push_back({q.graph.add_weight(matrix.tensor)});
    Matrix& y = results.emplace_back(product(x, matrix));
    if (!form.is_biased) continue;
    const Matrix bias = q.draw_vector(q.size.outputs, 0);
    weights.back().bias = q.add_vector(bias);
    for (uint32_t row = 0; row < y.rows; ++row) {
      std::ranges::transform(y[row], bias[0], y[row].begin(), std::plus());
    }
  }
  const auto outputs = q.graph.linear("linear", q.tiled_input(x, form.rows), weights);
  for (uint32_t index = 0; index < form.matrices; ++index) {
    q.expect_tiled(outputs[index], results[index]);
  }
}

/// Each head of `width` columns has a mean and a spread of its own, and epsilon is large enough to
/// matter.
void norm(uint32_t kind, uint32_t width, Question& q) {
  constexpr double epsilon = 0.125;
  const uint32_t heads = q.size.columns / width;
  const bool centres = kind == TENON_NORM_LAYER;
  Matrix x = q.draw(q.rows() * heads, width);
  Matrix normalized(x.rows, width);
  for (uint32_t row = 0; row < x.rows; ++row) {
    const auto level = static_cast<float>(pick(row, 14));
    for (float& element : x[row]) element = level / 4 + (level + 1) * element;
    const double mean = centres ? std::accumulate(x[row].begin(), x[row].end(), 0.0) / width : 0;
    const double scale = 1 / std::sqrt(dot(x[row], x[row]) / width - mean * mean + epsilon);
    std::ranges::transform(x[row], normalized[row].begin(), [&](float element) {
      return static_cast<float>((element - mean) * scale);
    });
  }
  const Matrix gain = q.draw_vector(width, 1);
  const Matrix bias = q.draw_vector(width, 0);
  Affine affine{q.add_vector(gain)};
  if (centres) affine.bias = q.add_vector(bias);
  for (uint32_t row = 0; row < x.rows; ++row) {
    for (uint32_t i = 0; i < width; ++i) {
      normalized[row][i] = normalized[row][i] * gain[0][i] + (centres ? bias[0][i] : 0);
    }
  }
  x.reshape(q.rows(), heads * width);
  normalized.reshape(x.rows, x.columns);
  q.expect(q.graph.norm("norm", q.input(x, {}), affine, {kind, width, epsilon}),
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
    default:
      x = std::min(x, 1.0);
      return (factor / std::max(std::abs(factor), 1.0) + 1) * x * sigmoid(2 * x);
  }
}

/// The limit is 1, and the slope 2.
void activation(uint32_t function, bool gated, Question& q) {
  const Matrix x = q.draw(q.size.columns);
  const Matrix factor = gated ? q.draw(x.columns) : Matrix(q.rows(), x.columns, 1);
  const Operand first = q.input(x, {});
  const auto second = gated ? std::optional(q.input(factor, {})) : std::nullopt;
  q.expect(
      q.graph.activation("activation", first, second, {function, 1, 2}),
      [&](uint32_t row, uint32_t i) { return activated(function, x[row][i], factor[row][i]); });
}

void mul(bool by_vector, bool by_one_column, Question& q) {
  const Matrix x = q.draw(q.size.columns);
  const Matrix factor = q.draw(by_vector ? 1 : q.rows(), by_one_column ? 1 : x.columns);
  const Operand first = q.input(x, {});
  q.expect(by_vector ? q.graph.mul_by_vector("mul", first, q.add_vector(factor))
                     : q.graph.mul("mul", first, q.input(factor, {})),
           [&](uint32_t row, uint32_t i) {
             return x[row][i] * factor[by_vector ? 0 : row][by_one_column ? 0 : i];
           });
}

void add(Question& q) {
  const Matrix a = q.draw(q.size.columns);
  const Matrix b = q.draw(q.size.columns);
  const Operand first = q.input(a, {});
  q.expect(q.graph.add("add", first, q.input(b, {})),
           [&](uint32_t row, uint32_t i) { return a[row][i] + b[row][i]; });
}

/// A pair is a complex number, which its position turns.
void rope(uint32_t pairing, uint32_t head_dim, Question& q) {
  const uint32_t pairs = head_dim / 2;
  const Matrix frequencies =
      tabulate(1, pairs, [&](uint32_t, uint32_t i) { return std::pow(1e-4, 1.0 * i / pairs); });
  const Matrix x = q.draw(std::max(q.size.columns, head_dim));
  const uint32_t gap = pairing == TENON_ROPE_ADJACENT ? 1 : pairs;
  Matrix y(x.rows, x.columns);
  for (uint32_t row = 0; row < x.rows; ++row) {
    for (uint32_t pair = 0; pair < pairs; ++pair) {
      const float angle = static_cast<float>(q.position_of(row)) * frequencies[0][pair];
      const std::complex<double> turn = std::polar<double>(1, angle);
      for (uint32_t i = gap == 1 ? 2 * pair : pair; i < x.columns; i += head_dim) {
        const auto turned = std::complex<double>(x[row][i], x[row][i + gap]) * turn;
        y[row][i] = static_cast<float>(turned.real());
        y[row][i + gap] = static_cast<float>(turned.imag());
      }
    }
  }
  q.expect(q.graph.rope("rope", q.input(x, {}), q.add_vector(frequencies), {pairing, head_dim, 1}),
           [&](uint32_t row, uint32_t i) { return y[row][i]; });
}

const char* family_of(const Encoding& encoding) {
  if (encoding.block_weights == 256) return "super-blocks";
  return encoding.block_weights == 1 && !encoding.is_grouped() ? "floats" : "blocks";
}

/// The large products have inputs that quantize exactly. That holds an int8 kernel to the limit of
/// f32, at which one wrong output shows among a vocabulary's.
void add_matrix_topics(std::vector<Topic>& topics) {
  const auto form = [](const Encoding& encoding, LinearForm how) -> Topic::Form {
    return [&encoding, how](Question& q) { linear(encoding, how, q); };
  };
  const Reach head{Axis::outputs, largest_vocabulary};
  std::vector<Topic::Form> on_output_rows;
  std::vector<Topic::Form> fused_qkv;
  for (const Encoding& encoding : known_encodings()) {
    const std::string name(encoding.name);
    // A whole vocabulary of floats takes long to copy.
    const uint32_t vocabulary = encoding.block_weights == 1 ? 65'536 : largest_vocabulary;
    topics.push_back({"embed",
                      name,
                      {[&encoding](Question& q) { embed_by_token(encoding, q); }},
                      {.outputs = 16},
                      {long_step, wide_input, {Axis::vocabulary, vocabulary}},
                      family_of(encoding)});
    topics.push_back({"linear", name, {form(encoding, {false, false})}, {.outputs = 64}});
    topics.push_back({"linear",
                      name,
                      {form(encoding, {true, true}), form(encoding, {true, false})},
                      {.outputs = 64},
                      {long_step, wide_input, head},
                      family_of(encoding)});
    on_output_rows.push_back(form(encoding, {true, false, RowSet::outputs}));
    fused_qkv.push_back(form(encoding, {true, false, RowSet::all, 3}));
  }
  topics.push_back({"linear",
                    "three_matrices",
                    std::move(fused_qkv),
                    {.outputs = 64},
                    {full_step, {Axis::outputs, 4096}},
                    "floats"});
  topics.push_back({"linear",
                    "output_rows",
                    std::move(on_output_rows),
                    {.outputs = 64},
                    {long_step, {Axis::outputs, 4096}},
                    "output_rows"});
  topics.push_back({"embed",
                    "by_position",
                    {embed_by_position},
                    {.outputs = 16},
                    {full_step, full_batch, {Axis::position, 32'768}},
                    "by_position"});
}

void add_activation_topics(std::vector<Topic>& topics) {
  const auto put = [&](const char* name, uint32_t function, bool gated) {
    // A soft cap is the one activation that runs on logits.
    const bool is_on_logits = function == TENON_ACTIVATION_SOFT_CAP;
    topics.push_back({"activation",
                      name,
                      {[=](Question& q) { activation(function, gated, q); }},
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
  put("gated_clamped_swiglu", TENON_ACTIVATION_CLAMPED_SWIGLU, true);
}

}  // namespace

void add_dense_topics(std::vector<Topic>& topics) {
  add_matrix_topics(topics);
  const auto put = [&](const char* op, const char* variant, Topic::Form form) {
    topics.push_back({op, variant, {std::move(form)}, {}, {long_step, wide_input}});
  };
  put("select_rows", "f32", select_rows);
  topics.back().reaches.push_back(full_batch);
  put("norm", "rms", [](Question& q) { norm(TENON_NORM_RMS, q.size.columns, q); });
  put("norm", "layer", [](Question& q) { norm(TENON_NORM_LAYER, q.size.columns, q); });
  put("norm", "rms_per_head", [](Question& q) { norm(TENON_NORM_RMS, 64, q); });
  topics.back().fewest_columns = 128;
  put("add", "f32", add);
  add_activation_topics(topics);
  put("mul", "vector", [](Question& q) { mul(true, false, q); });
  put("mul", "value", [](Question& q) { mul(false, false, q); });
  put("mul", "column", [](Question& q) { mul(false, true, q); });
  put("mul", "constant", [](Question& q) { mul(true, true, q); });
  topics.back().family = "logits";
  topics.back().reaches.back().top = largest_vocabulary;

  for (const auto& [name, pairing] :
       {std::pair{"halves", TENON_ROPE_HALVES}, std::pair{"adjacent", TENON_ROPE_ADJACENT}}) {
    for (const uint32_t head_dim : {64, 128}) {
      topics.push_back({"rope",
                        name + ("_head" + std::to_string(head_dim)),
                        {[head_dim, kind = pairing](Question& q) { rope(kind, head_dim, q); }},
                        {.first_position = 1000},
                        {long_step, full_batch, wide_input, {Axis::position, 1U << 20}}});
    }
  }
}

}  // namespace tenon::conformance
