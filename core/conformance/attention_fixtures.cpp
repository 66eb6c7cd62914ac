#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "core/conformance/fixture.hpp"
#include "core/conformance/generators.hpp"
#include "core/runtime/step.hpp"

namespace tenon::conformance {
namespace {

struct AttentionShape {
  const char* name;
  Shape shape;
  uint32_t heads;
  uint32_t kv_heads;
  uint32_t head_dim;
  uint32_t window;
  uint32_t context;
  uint32_t leading = 0;
  float soft_cap = 0;
  bool has_sinks = false;
  uint32_t sees_ahead = TENON_AHEAD_NOTHING;
  uint32_t bias_reach = 0;  ///< 0 for no relative bias.
};

PoolId attend(Scenario& s, PoolShape shape, const std::array<Operand, 3>& qkv,
              const tenon_attention_attributes& attributes, std::optional<WeightId> sinks = {},
              std::optional<WeightId> bias = {}) {
  shape.retention = {attributes.window, attributes.leading};
  const PoolId pool = s.graph.add_pool(shape);
  s.graph.kv_write("kv_write", qkv[1], qkv[2], pool);
  s.keep(s.graph.attention("attention", qkv[0], pool, attributes, sinks, bias));
  return pool;
}

Scenario attention(const char* format, const AttentionShape& form, Random& random) {
  Scenario s = three_histories(form.context);
  const Operand queries = input(s, form.shape, form.heads * form.head_dim, random);
  const auto stored = [&] {
    const Shape shape = form.shape == Shape::outputs ? Shape::plain : form.shape;
    return input(s, shape, form.kv_heads * form.head_dim, random);
  };
  // Not the usual scale, which a kernel might assume.
  const float scale = 1.25F / std::sqrt(static_cast<float>(form.head_dim));
  std::optional<WeightId> sinks;
  if (form.has_sinks) sinks = vector(s, form.heads, 2, random);
  std::optional<WeightId> bias;
  if (form.bias_reach != 0) bias = vector(s, form.heads * (2 * form.bias_reach + 1), 0, random);
  attend(s, {format, form.kv_heads, form.head_dim}, {queries, stored(), stored()},
         {form.heads, form.window, scale, form.leading, form.soft_cap, form.sees_ahead}, sinks,
         bias);
  s.is_unchunked = form.sees_ahead != TENON_AHEAD_NOTHING;
  if (form.sees_ahead == TENON_AHEAD_SPAN) s.add_images();
  return s;
}

/// The bias ends within the window, or else reaches past it.
Scenario row_bias(const char* format, Shape shape, uint32_t window, Random& random) {
  constexpr uint32_t heads = 4;
  constexpr uint32_t dim = 32;
  Scenario s = three_histories(300);
  const PoolId pool = s.graph.add_pool({format, 2, dim, {window}});
  const Operand keys = input(s, Shape::plain, 2 * dim, random);
  s.graph.kv_write("kv_write", keys, input(s, Shape::plain, 2 * dim, random), pool);
  const Operand queries = input(s, shape, heads * dim, random);
  const Operand sinks = input(s, shape, heads, random);
  const Operand bias = input(s, shape, heads * 45, random);
  s.keep(s.graph.attention_with_row_bias("attention", queries, sinks, bias, pool,
                                         {heads, window, 0.125F}));
  return s;
}

/// Three layers, each with its own page tables. A fourth reads the first one's pool.
Scenario page_groups(const char* format, Random& random) {
  constexpr uint32_t dim = 64;
  Scenario s = three_histories(135);
  const auto head = [&] { return input(s, Shape::plain, dim, random); };
  const tenon_attention_attributes narrow{1, 7, 0.125F};
  const PoolId first = attend(s, {format, 1, dim}, {head(), head(), head()}, narrow);
  attend(s, {format, 1, dim}, {head(), head(), head()}, {1, 0, 0.125F});
  attend(s, {format, 1, dim}, {head(), head(), head()}, {1, 40, 0.125F, 4});
  s.keep(s.graph.attention("shared", head(), first, narrow));
  return s;
}

/// Scores of up to ±512, whose exponentials overflow. Any two are either equal or far apart: a near
/// tie would magnify a correct rounding of the scores.
Scenario sharp_attention(const char* format, Random& random) {
  constexpr uint32_t dim = 64;
  Scenario s = three_histories(300);
  const FloatMatrix direction = tabulate(1, dim, [&](auto, auto) { return random.sign(); });
  const FloatMatrix levels = tabulate(s.rows(), 1, [&](uint32_t row, auto) {
    const int highest = std::min(4, 1 + static_cast<int>(row) / 90);
    return random.between(row < 5 ? 1 : -highest, highest);
  });
  const FloatMatrix keys = tabulate(
      s.rows(), dim, [&](uint32_t row, uint32_t i) { return levels[row][0] * direction[0][i]; });
  const FloatMatrix queries = tabulate(s.rows(), 2 * dim, [&](auto, uint32_t i) {
    return (i < dim ? 16.0F : -16.0F) * direction[0][i % dim];
  });
  attend(s, {format, 1, dim},
         {s.input(queries, {}), s.input(keys, {}), input(s, Shape::plain, dim, random)},
         {2, 0, 0.125F});
  return s;
}

/// Halfway between two f16s, or subnormal in f16.
FloatMatrix hard_for_f16(uint32_t rows, uint32_t columns, Random& random) {
  return tabulate(rows, columns, [&](uint32_t row, auto) {
    if (row % 2 == 0) return 1e-6F * random.normal();
    return random.sign() * (static_cast<float>(random.between(1024, 2046)) + 0.5F) * 32;
  });
}

/// Once rotated, halfway between two codes. With a peak of 125, so are some for 4 bits.
FloatMatrix hard_for_codes(uint32_t rows, uint32_t columns, Random& random) {
  return unrotate(tabulate(rows, columns, [&](uint32_t row, uint32_t i) {
    if (i % 32 == row % 32) return row % 2 == 0 ? 127.0F : -125.0F;
    return static_cast<float>(random.between(-240, 240)) / 2;
  }));
}

/// With a window of one, attention returns just what was stored.
Scenario stored_values(const char* format, decltype(&hard_for_f16) draw, Random& random) {
  constexpr uint32_t columns = 128;
  Scenario s = three_histories(70);
  const FloatMatrix values = draw(s.rows(), columns, random);
  attend(s, {format, 2, columns / 2},
         {input(s, Shape::plain, columns, random), input(s, Shape::plain, columns, random),
          s.input(values, {})},
         {2, 1, 0.125F});
  return s;
}

}  // namespace

void add_attention_fixtures(FixtureRegistry& registry) {
  constexpr uint32_t sequence = TENON_AHEAD_SEQUENCE;
  constexpr uint32_t span = TENON_AHEAD_SPAN;
  static constexpr std::array forms{
      AttentionShape{"head16", Shape::plain, 8, 1, 16, 0, 70},
      AttentionShape{"head32_window33", Shape::plain, 7, 1, 32, 33, 135},
      AttentionShape{"head32_far", Shape::plain, 1, 1, 32, 0, 1100},
      AttentionShape{"head32_group18", Shape::plain, 18, 1, 32, 0, 37},
      AttentionShape{"head64", Shape::plain, 9, 3, 64, 0, 70},
      AttentionShape{"head64_long", Shape::plain, 2, 1, 64, 0, 531},
      AttentionShape{"head64_window260", Shape::plain, 1, 1, 64, 260, 531},
      AttentionShape{"head80_window45", Shape::ragged, 3, 3, 80, 45, 101},
      AttentionShape{"head96_window5", Shape::plain, 5, 1, 96, 5, 70},
      AttentionShape{"head128", Shape::plain, 4, 2, 128, 0, 70},
      AttentionShape{"head128_window32", Shape::plain, 4, 1, 128, 32, 101},
      AttentionShape{"head256", Shape::ragged, 2, 1, 256, 0, 65},
      AttentionShape{"head512", Shape::plain, 2, 1, 512, 0, 37},
      AttentionShape{"output_rows", Shape::outputs, 4, 2, 64, 45, 101},
      AttentionShape{"leading4", Shape::plain, 4, 1, 64, 21, 135, 4},
      AttentionShape{"leading270", Shape::plain, 1, 1, 32, 40, 400, 270},
      AttentionShape{"soft_cap", Shape::plain, 2, 1, 64, 0, 70, 0, 30},
      AttentionShape{"sinks", Shape::plain, 8, 2, 64, 0, 70, 0, 0, true},
      AttentionShape{"everything", Shape::ragged, 6, 2, 44, 33, 135, 37, 1.5F, true},
      AttentionShape{"ahead", Shape::plain, 3, 3, 32, 0, 101, 0, 0, false, sequence},
      AttentionShape{"ahead_output_rows", Shape::outputs, 2, 1, 64, 0, 300, 0, 0, false, sequence},
      AttentionShape{"ahead_window9", Shape::ragged, 4, 2, 64, 9, 135, 0, 0, false, sequence},
      AttentionShape{"ahead_window65", Shape::outputs, 2, 1, 32, 65, 400, 0, 0, false, sequence},
      AttentionShape{"ahead_bias", Shape::plain, 4, 2, 64, 0, 300, 0, 0, false, sequence, 40},
      AttentionShape{"bias", Shape::outputs, 3, 1, 32, 33, 135, 2, 3, true, TENON_AHEAD_NOTHING, 7},
      AttentionShape{"spans", Shape::plain, 4, 2, 64, 0, 135, 0, 0, false, span},
      AttentionShape{"spans_window20", Shape::ragged, 2, 1, 32, 20, 410, 3, 0, false, span},
      AttentionShape{"spans_output_rows", Shape::outputs, 2, 1, 64, 45, 133, 0, 0, false, span},
  };
  struct Cache {
    const char* name;
    const char* format;
    bool is_quantized;
  };
  for (const auto& [cache, format, is_quantized] :
       {Cache{"f16", TENON_STATE_KV_F16, false}, Cache{"f32", TENON_STATE_KV_F32, false},
        Cache{"q8", TENON_STATE_KV_Q8, true}, Cache{"q4", TENON_STATE_KV_Q4, true}}) {
    registry.put({"kv_write", cache, "rounding"}, stored_values, format, &hard_for_f16);
    if (is_quantized)
      registry.put({"kv_write", cache, "ties"}, stored_values, format, &hard_for_codes);
    for (const AttentionShape& form : forms) {
      registry.put({"attention", cache, form.name}, attention, format, form).is_costly =
          is_quantized && form.shape == Shape::plain;
    }
    registry.put({"attention", cache, "page_groups"}, page_groups, format);
    registry.put({"attention", cache, "row_bias"}, row_bias, format, Shape::outputs, 0U);
    registry.put({"attention", cache, "row_bias_window"}, row_bias, format, Shape::ragged, 33U);
    // Rotation would blur the ties among its scores.
    if (!is_quantized) registry.put({"attention", cache, "large_scores"}, sharp_attention, format);
  }
}

}  // namespace tenon::conformance
