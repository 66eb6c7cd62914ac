#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/conformance/catalog.hpp"
#include "core/conformance/weights.hpp"
#include "core/runtime/step.hpp"

namespace tenon::conformance {
namespace {

using Margins = Scenario::Margins;

/// A kernel may take only whole values, or widths that it has a tile for, so each op has a plain
/// shape as well as a ragged one.
enum class Shape {
  plain,
  ragged,   ///< Odd widths, in slices that are not aligned.
  outputs,  ///< On the output rows, of which a step may have none.
  extreme   ///< With huge, tiny, denormal and zero rows.
};

constexpr std::array<std::pair<const char*, Shape>, 4> shapes{{{"plain", Shape::plain},
                                                               {"ragged", Shape::ragged},
                                                               {"output_rows", Shape::outputs},
                                                               {"extreme", Shape::extreme}}};

Scenario three_sequences() { return Scenario({{37, 3}, {11, 0}, {1, 1}}); }

/// Normal numbers, but for a row of zeros and a row that begins with them.
Matrix activations(uint32_t rows, uint32_t columns, Random& random) {
  Matrix matrix = normal_matrix(rows, columns, random);
  std::ranges::fill(matrix[2], 0.0F);
  std::ranges::fill(matrix[3].first(columns / 2), 0.0F);
  return matrix;
}

Operand input(Scenario& s, Shape shape, uint32_t columns, Random& random) {
  Matrix matrix = activations(s.rows(), columns, random);
  if (shape == Shape::extreme) {
    static constexpr std::array sizes{1.0F, 0x1p40F, 0x1p-40F, 100.0F, 0x1p-140F, 1e-3F, 12.0F};
    for (uint32_t row = 0; row < matrix.rows; ++row) {
      for (float& x : matrix[row]) x *= sizes[row % sizes.size()];
    }
    s.exceeds_f16 = true;
  }
  const auto before = static_cast<uint32_t>(1 + 2 * s.inputs.size());
  return s.input(matrix, shape == Shape::ragged ? Margins{before, 6} : Margins{},
                 shape == Shape::outputs ? RowSet::outputs : RowSet::all);
}

WeightId matrix(Scenario& s, const Encoding& encoding, uint32_t rows, uint32_t columns, Fill fill,
                Random& random) {
  return s.graph.add_weight(make_weight(encoding, rows, columns, fill, random).tensor);
}

WeightId vector(Scenario& s, uint32_t columns, float mean, Random& random) {
  return s.graph.add_weight(make_vector(columns, mean, random).tensor);
}

/// An odd number of blocks, or an odd number of weights where there are no blocks.
uint32_t ragged_width(const Encoding& encoding) {
  return encoding.block_weights == 1 ? 301 : encoding.block_weights == 32 ? 11 * 32 : 3 * 256;
}

Scenario embed(const Encoding& encoding, uint32_t index, Random& random) {
  Scenario s({{37, 0}, {11, 0, 55}, {1, 0, 66}});
  s.draw_tokens(67, random);
  const WeightId table = matrix(s, encoding, 67, ragged_width(encoding), Fill::any_scale, random);
  s.keep(s.graph.embed("embed", table, {index}));
  return s;
}

/// A table that is also a matrix may be packed for the product, and must still decode exactly.
Scenario tied_embed(const Encoding& encoding, Random& random) {
  Scenario s = three_sequences();
  s.draw_tokens(131, random);
  const WeightId table = matrix(s, encoding, 131, 256, Fill::product, random);
  s.keep(s.graph.embed("embed", table, {TENON_EMBED_BY_TOKEN}));
  s.keep(s.graph.linear("head", input(s, Shape::outputs, 256, random), {table}));
  return s;
}

Scenario select_rows(Shape shape, Random& random) {
  Scenario s({{37, 3}, {11, 0}, {5, 5}, {1, 1}});
  const uint32_t columns = shape == Shape::ragged ? 301 : 256;
  s.keep(s.graph.select_rows("select_rows", input(s, shape, columns, random)));
  return s;
}

struct NormShape {
  const char* name;
  Shape shape;
  uint32_t width;
  uint32_t runs;
  bool biased;
};

Scenario norm(uint32_t kind, const NormShape& form, Random& random) {
  Scenario s = three_sequences();
  Affine gain{vector(s, form.width, 1, random)};
  if (form.biased) gain.bias = vector(s, form.width, 0, random);
  const Operand x = input(s, form.shape, form.width * form.runs, random);
  // This row's mean is far from zero, and that of the others is close to it.
  for (float& element : s.inputs.at(x.value)[35]) element += 4;
  s.keep(s.graph.norm("norm", x, gain, {kind, form.width, form.runs == 1 ? 1e-5F : 1e-2F}));
  return s;
}

void keep_products(Scenario& s, Operand x, std::span<const Affine> products) {
  for (const Operand& output : s.graph.linear("linear", x, products)) s.keep(output);
}

Scenario linear(const Encoding& encoding, Shape shape, Random& random) {
  Scenario s({{131, 3}, {11, 0}, {1, 1}});
  const bool ragged = shape == Shape::ragged;
  const uint32_t columns = ragged ? ragged_width(encoding) : 256;
  std::vector<Affine> products;
  for (const uint32_t rows : ragged ? std::vector{1U, 83U, 7U} : std::vector{128U}) {
    products.push_back({matrix(s, encoding, rows, columns, Fill::product, random)});
    if (rows == 83) products.back().bias = vector(s, rows, 0, random);
  }
  keep_products(s, input(s, shape, columns, random), products);
  return s;
}

Scenario scaled_linear(const Encoding& encoding, Fill fill, Random& random) {
  Scenario s = three_sequences();
  const Affine product{matrix(s, encoding, 128, 256, fill, random)};
  s.keep(s.graph.linear("linear", input(s, Shape::extreme, 256, random), product));
  return s;
}

Scenario exact_linear(const Encoding& encoding, uint32_t rows, uint32_t columns, Random& random) {
  Scenario s = three_sequences();
  s.quantizes_exactly = true;
  const Affine product{matrix(s, encoding, rows, columns, Fill::product, random),
                       vector(s, rows, 0, random)};
  const Matrix x = quantize_exactly(normal_matrix(s.rows(), columns, random));
  s.keep(s.graph.linear("linear", s.input(x, {}), product));
  return s;
}

/// The largest products there are, in runs of one sign, so that a narrow accumulator saturates.
Scenario saturating_linear(const Encoding& encoding, Random& random) {
  Scenario s = three_sequences();
  s.quantizes_exactly = true;
  const Matrix x = tabulate(s.rows(), 256, [&](uint32_t row, uint32_t i) {
    if (row % 4 == 2) return 127 * random.sign();
    if (row % 4 == 3) return i < 192 ? 127.0F : -127.0F;
    return row % 4 == 0 ? 127.0F : -127.0F;
  });
  const Affine product{matrix(s, encoding, 48, 256, Fill::saturating, random)};
  s.keep(s.graph.linear("linear", s.input(x, {}), product));
  return s;
}

/// One input, and a matrix in each of the encodings.
Scenario mixed_linear(std::span<const char* const> encodings, Random& random) {
  Scenario s = three_sequences();
  std::vector<Affine> products;
  for (const char* name : encodings) {
    products.push_back({matrix(s, *find_encoding(name), 48, 512, Fill::product, random)});
  }
  keep_products(s, input(s, Shape::plain, 512, random), products);
  return s;
}

Scenario activation(uint32_t function, bool gated, Shape shape, Random& random) {
  Scenario s = three_sequences();
  const uint32_t columns = shape == Shape::ragged ? 1101 : 256;
  const Operand x = input(s, shape, columns, random);
  const auto factor = gated ? std::optional(input(s, shape, columns, random)) : std::nullopt;
  s.keep(s.graph.activation("activation", x, factor, {function}));
  return s;
}

Scenario add(Shape shape, Random& random) {
  Scenario s = three_sequences();
  const uint32_t columns = shape == Shape::ragged ? 1101 : 256;
  const Operand a = input(s, shape, columns, random);
  s.keep(s.graph.add("add", a, input(s, shape, columns, random)));
  return s;
}

/// Even a plugin with one op may get a segment with private values, or a value twice in a node.
Scenario chained_add(Random& random) {
  Scenario s = three_sequences();
  const Operand x = input(s, Shape::plain, 256, random);
  const Operand twice = s.graph.add("first", x, x);
  const Operand sum = s.graph.add("second", twice, input(s, Shape::plain, 256, random));
  s.keep(s.graph.add("third", sum.slice(0, 128), twice.slice(128, 128)));
  return s;
}

struct RopeShape {
  const char* name;
  Shape shape;
  uint32_t head_dim;
  uint32_t pairs;
  float scale;
};

Scenario rope(uint32_t pairing, const RopeShape& form, Random& random) {
  Scenario s({{37, 0}, {11, 0, 1'000'000}, {5, 0, 65'533}, {1, 0, 4095}});
  const Matrix frequencies = tabulate(1, form.pairs, [&](uint32_t, uint32_t pair) {
    return std::pow(5e5, -1.0 * pair / form.pairs);
  });
  const WeightId weight = s.graph.add_weight(tensor_from_floats("frequencies", frequencies[0]));
  s.keep(s.graph.rope("rope", input(s, form.shape, 3 * form.head_dim, random), weight,
                      {pairing, form.head_dim, form.scale}));
  return s;
}

struct AttentionShape {
  const char* name;
  Shape shape;
  uint32_t heads;
  uint32_t kv_heads;
  uint32_t head_dim;
  uint32_t window;
  uint32_t context;
};

Scenario three_contexts(uint32_t longest) {
  return Scenario({{longest, 0}, {page_tokens + 9, 0}, {1, 0}}, page_tokens);
}

void attend(Scenario& s, const PoolShape& shape, const std::array<Operand, 3>& qkv,
            const tenon_attention_attributes& attributes) {
  const PoolId pool = s.graph.add_pool(shape);
  s.graph.kv_write("kv_write", qkv[1], qkv[2], pool);
  s.keep(s.graph.attention("attention", qkv[0], pool, attributes));
}

Scenario attention(const char* format, const AttentionShape& form, Random& random) {
  Scenario s = three_contexts(form.context);
  const auto heads = [&](uint32_t count) {
    return input(s, form.shape, count * form.head_dim, random);
  };
  // Not the usual scale, which a kernel might assume.
  const float scale = 1.25F / std::sqrt(static_cast<float>(form.head_dim));
  attend(s, {format, form.kv_heads, form.head_dim},
         {heads(form.heads), heads(form.kv_heads), heads(form.kv_heads)},
         {form.heads, form.window, scale});
  return s;
}

/// Scores of up to ±512, whose exponentials overflow. Any two are either equal or far apart: a near
/// tie would magnify an honest rounding of the scores.
Scenario sharp_attention(const char* format, Random& random) {
  constexpr uint32_t dim = 64;
  Scenario s = three_contexts(300);
  const Matrix direction = tabulate(1, dim, [&](auto, auto) { return random.sign(); });
  const Matrix levels = tabulate(s.rows(), 1, [&](uint32_t row, auto) {
    const int highest = std::min(4, 1 + static_cast<int>(row) / 90);
    return random.between(row < 5 ? 1 : -highest, highest);
  });
  const Matrix keys = tabulate(s.rows(), dim, [&](uint32_t row, uint32_t i) {
    return levels[row][0] * direction[0][i];
  });
  const Matrix queries = tabulate(s.rows(), 2 * dim, [&](auto, uint32_t i) {
    return (i < dim ? 16.0F : -16.0F) * direction[0][i % dim];
  });
  attend(s, {format, 1, dim},
         {s.input(queries, {}), s.input(keys, {}), input(s, Shape::plain, dim, random)},
         {2, 0, 0.125F});
  return s;
}

/// With a window of one, attention returns just what was stored. The values are halfway between
/// two f16s, or subnormal in f16.
Scenario stored_values(const char* format, Random& random) {
  constexpr uint32_t columns = 128;
  Scenario s = three_contexts(70);
  const Matrix values = tabulate(s.rows(), columns, [&](uint32_t row, auto) {
    if (row % 2 == 0) return 1e-6F * random.normal();
    return random.sign() * (static_cast<float>(random.between(1024, 2046)) + 0.5F) * 32;
  });
  attend(s, {format, 2, columns / 2},
         {input(s, Shape::plain, columns, random), input(s, Shape::plain, columns, random),
          s.input(values, {})},
         {2, 1, 0.125F});
  return s;
}

class Catalog {
 public:
  std::vector<Recipe> list() && {
    list_embed();
    list_norm();
    list_linear();
    list_elementwise();
    list_rope();
    list_attention();
    return std::move(recipes_);
  }

 private:
  template <class Make, class... Args>
  void put(std::initializer_list<std::string_view> path, Make make, Args... args) {
    std::string name;
    for (const std::string_view part : path) name.append(name.empty() ? "" : "/").append(part);
    recipes_.push_back({name, [=](Random& random) { return make(args..., random); }});
  }

  void list_embed() {
    for (const Encoding& known : known_encodings()) {
      const auto encoding = std::cref(known);
      put({"embed", known.name, "by_token"}, embed, encoding, TENON_EMBED_BY_TOKEN);
      put({"embed", known.name, "by_position"}, embed, encoding, TENON_EMBED_BY_POSITION);
      put({"embed", known.name, "tied"}, tied_embed, encoding);
    }
    for (const auto& [name, shape] : shapes) {
      if (shape != Shape::outputs) put({"select_rows", name}, select_rows, shape);
    }
  }

  void list_norm() {
    static constexpr std::array forms{
        NormShape{"plain", Shape::plain, 1024, 1, false},
        NormShape{"biased", Shape::plain, 768, 1, true},
        NormShape{"ragged", Shape::ragged, 301, 1, true},
        NormShape{"heads", Shape::plain, 128, 4, false},
        NormShape{"ragged_heads", Shape::ragged, 20, 3, false},
        NormShape{"output_rows", Shape::outputs, 256, 1, false},
        NormShape{"extreme", Shape::extreme, 256, 1, false},
    };
    for (const NormShape& form : forms) {
      put({"norm/rms", form.name}, norm, TENON_NORM_RMS, form);
      put({"norm/layer", form.name}, norm, TENON_NORM_LAYER, form);
    }
  }

  void list_linear() {
    for (const Encoding& known : known_encodings()) {
      const auto encoding = std::cref(known);
      for (const auto& [name, shape] : shapes) {
        if (shape != Shape::extreme) put({"linear", known.name, name}, linear, encoding, shape);
      }
      put({"linear", known.name, "exact"}, exact_linear, encoding, 32U, 2304U);
      put({"linear", known.name, "exact_ragged"}, exact_linear, encoding, 43U, ragged_width(known));
      put({"linear", known.name, "saturating"}, saturating_linear, encoding);
      put({"linear", known.name, "huge"}, scaled_linear, encoding, Fill::huge);
      put({"linear", known.name, "tiny"}, scaled_linear, encoding, Fill::tiny);
    }
    put({"linear/mixed/k_quants"}, mixed_linear, std::array{"q4_k", "q6_k", "q5_k"});
    put({"linear/mixed/blocks"}, mixed_linear, std::array{"q5_0", "q4_k", "q8_0", "q4_0"});
    put({"linear/mixed/floats"}, mixed_linear, std::array{"f16", "q8_0", "f32", "q6_k", "bf16"});
  }

  void list_elementwise() {
    for (const auto& [name, shape] : shapes) {
      for (const bool gated : {false, true}) {
        put({gated ? "activation/gated_silu" : "activation/silu", name}, activation,
            TENON_ACTIVATION_SILU, gated, shape);
        put({gated ? "activation/gated_gelu_tanh" : "activation/gelu_tanh", name}, activation,
            TENON_ACTIVATION_GELU_TANH, gated, shape);
      }
    }
    for (const auto& [name, shape] : shapes) put({"add", name}, add, shape);
    put({"add/chained"}, chained_add);
  }

  void list_rope() {
    static constexpr std::array forms{
        RopeShape{"head16", Shape::plain, 16, 8, 1},
        RopeShape{"head64", Shape::plain, 64, 32, 1},
        RopeShape{"head80_partial", Shape::ragged, 80, 13, 1.25F},
        RopeShape{"head128_scaled", Shape::plain, 128, 64, 1.25F},
        RopeShape{"head256_partial", Shape::plain, 256, 32, 1},
        RopeShape{"extreme", Shape::extreme, 64, 32, 1},
    };
    for (const RopeShape& form : forms) {
      put({"rope/halves", form.name}, rope, TENON_ROPE_HALVES, form);
      put({"rope/adjacent", form.name}, rope, TENON_ROPE_ADJACENT, form);
    }
  }

  void list_attention() {
    static constexpr std::array forms{
        AttentionShape{"head16", Shape::plain, 8, 1, 16, 0, 70},
        AttentionShape{"head32_window33", Shape::plain, 7, 1, 32, 33, 135},
        AttentionShape{"head64", Shape::plain, 9, 3, 64, 0, 70},
        AttentionShape{"head64_long", Shape::plain, 2, 1, 64, 0, 531},
        AttentionShape{"head64_window260", Shape::plain, 1, 1, 64, 260, 531},
        AttentionShape{"head80_window45", Shape::ragged, 3, 3, 80, 45, 101},
        AttentionShape{"head96_window5", Shape::plain, 5, 1, 96, 5, 70},
        AttentionShape{"head128", Shape::plain, 4, 2, 128, 0, 70},
        AttentionShape{"head128_window32", Shape::plain, 4, 1, 128, 32, 101},
        AttentionShape{"head256", Shape::ragged, 2, 1, 256, 0, 65},
    };
    for (const auto& [cache, format] :
         {std::pair{"f16", TENON_STATE_KV_F16}, std::pair{"f32", TENON_STATE_KV_F32}}) {
      put({"kv_write", cache, "rounding"}, stored_values, format);
      for (const AttentionShape& form : forms) {
        put({"attention", cache, form.name}, attention, format, form);
      }
      put({"attention", cache, "large_scores"}, sharp_attention, format);
    }
  }

  std::vector<Recipe> recipes_;
};

}  // namespace

std::vector<Recipe> op_recipes() { return Catalog().list(); }

}  // namespace tenon::conformance
