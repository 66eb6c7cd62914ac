#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>

#include "core/conformance/fixture.hpp"
#include "core/conformance/generators.hpp"

namespace tenon::conformance {
namespace {

struct LatentForm {
  const char* name;
  Shape shape;
  uint32_t context;
  uint32_t pool_heads;
  uint32_t head_dim;
  uint32_t key_dim;
  tenon_latent_attention_attributes op;  ///< Without its scale.
  uint32_t stride = 1;
  uint32_t selected = 0;
  enum { nothing, sinks, an_earlier_part } starts_with = nothing;
};

/// Each row's selection, in any order, and with -1 wherever it has too few blocks to choose from.
FloatMatrix draw_selection(const Scenario& s, uint32_t count, uint32_t tokens, Random& random) {
  FloatMatrix selection(s.rows(), count);
  for (uint32_t row = 0; row < s.rows(); ++row) {
    const uint32_t blocks = (s.position_of(row) + 1) / tokens;
    const FloatMatrix drawn = draw_choices(1, count, std::max(blocks, count), random);
    std::ranges::transform(drawn[0], selection[row].begin(), [&](float index) {
      return index < static_cast<float>(blocks) ? index : -1;
    });
  }
  return selection;
}

Scenario latent_attention(const char* format, const LatentForm& form, Random& random) {
  Scenario s = three_histories(form.context);
  tenon_latent_attention_attributes op = form.op;
  op.scale = 1.25F / std::sqrt(static_cast<float>(form.key_dim));
  const PoolId pool = s.graph.add_pool({.format = format,
                                        .heads = form.pool_heads,
                                        .head_dim = form.head_dim,
                                        .retention = {op.window, op.leading},
                                        .stride = form.stride});
  const Shape stored = form.shape == Shape::outputs ? Shape::plain : form.shape;
  s.graph.latent_write("latent_write", input(s, stored, form.pool_heads * form.head_dim, random),
                       pool);
  const Operand queries = input(s, form.shape, op.heads * form.key_dim, random);
  LatentInputs inputs;
  if (op.block != 0) {
    inputs.selection = s.input(draw_selection(s, form.selected, form.stride * op.block, random), {},
                               s.graph.rows_of(queries));
  }
  if (form.starts_with == LatentForm::sinks) inputs.sinks = vector(s, op.heads, 2, random);
  if (form.starts_with == LatentForm::an_earlier_part) {
    inputs.continues = {input(s, form.shape, op.heads * op.value_dim, random),
                        input(s, form.shape, op.heads, random)};
  }
  const auto [y, log_sum_exp] = s.graph.latent_attention("attention", queries, pool, op, inputs);
  s.keep(y);
  s.keep(log_sum_exp);
  return s;
}

struct IndexerForm {
  const char* name;
  Shape shape;
  uint32_t context;
  uint32_t heads;
  uint32_t head_dim;
  uint32_t top_k;
  uint32_t stride = 1;
  bool has_weights = true;
  bool has_nan = false;
};

/// All numbers are small integers, so every score is exact, and many are equal.
Scenario indexer(const char* format, const IndexerForm& form, Random& random) {
  Scenario s = three_histories(form.context);
  const auto integers = [&](Shape shape, uint32_t columns) {
    const Operand made = input(s, shape, columns, random);
    for (float& x : s.inputs.at(made.value).values) x = std::round(x);
    return made;
  };
  const PoolId pool = s.graph.add_pool(
      {.format = format, .heads = 1, .head_dim = form.head_dim, .stride = form.stride});
  const Operand entries =
      integers(form.shape == Shape::outputs ? Shape::plain : form.shape, form.head_dim);
  if (form.has_nan) s.inputs.at(entries.value)[50][1] = std::numeric_limits<float>::quiet_NaN();
  s.graph.latent_write("latent_write", entries, pool);
  const Operand queries = integers(form.shape, form.heads * form.head_dim);
  std::optional<Operand> weights;
  if (form.has_weights) weights = integers(form.shape, form.heads);
  s.keep(s.graph.indexer("indexer", queries, weights, pool, {form.top_k}));
  return s;
}

}  // namespace

void add_latent_fixtures(FixtureRegistry& registry) {
  using enum Shape;
  constexpr auto continues = LatentForm::an_earlier_part;
  static constexpr std::array attentions{
      LatentForm{"mla", plain, 37, 1, 576, 576, {4, 512}},
      LatentForm{"heads20", ragged, 70, 1, 45, 45, {20, 37}},
      LatentForm{"long", plain, 600, 1, 24, 24, {2, 16}},
      LatentForm{"output_rows", outputs, 135, 1, 96, 96, {3, 64}},
      LatentForm{"window", plain, 135, 1, 64, 64, {2, 64, 0, 33, 37}},
      LatentForm{"sinks", plain, 70, 1, 64, 64, {3, 64, 0, 9}, 1, 0, LatentForm::sinks},
      LatentForm{"selected", plain, 200, 1, 48, 48, {3, 32, 0, 0, 0, 1}, 1, 70},
      LatentForm{"blocks", ragged, 135, 2, 50, 25, {6, 25, 0, 0, 0, 4}, 1, 20},
      LatentForm{"compressed", plain, 300, 1, 32, 32, {2, 32}, 40, 0, continues},
      LatentForm{
          "compressed_selected", outputs, 135, 1, 32, 32, {17, 32, 0, 0, 0, 1}, 3, 9, continues},
  };
  static constexpr std::array indexers{
      IndexerForm{"plain", plain, 70, 20, 128, 16},
      IndexerForm{"long", plain, 600, 2, 16, 70},
      IndexerForm{"compressed", ragged, 135, 4, 21, 7, 4, false},
      IndexerForm{"output_rows", outputs, 135, 3, 32, 1},
      IndexerForm{"nan", plain, 70, 3, 32, 5, 1, true, true},
  };
  for (const auto& [cache, format] :
       {std::pair{"f16", TENON_STATE_LATENT_F16}, std::pair{"f32", TENON_STATE_LATENT_F32}}) {
    for (const LatentForm& form : attentions)
      registry.put({"latent_attention", cache, form.name}, latent_attention, format, form);
    for (const IndexerForm& form : indexers)
      registry.put({"indexer", cache, form.name}, indexer, format, form);
  }
}

}  // namespace tenon::conformance
