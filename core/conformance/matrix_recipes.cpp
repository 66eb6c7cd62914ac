#include <array>
#include <functional>

#include "core/conformance/catalog.hpp"
#include "core/conformance/ingredients.hpp"

namespace tenon::conformance {
namespace {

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

void add_embed_recipes(Catalog& catalog) {
  for (const Encoding& known : known_encodings()) {
    const auto encoding = std::cref(known);
    catalog.put({"embed", known.name, "by_token"}, embed, encoding, TENON_EMBED_BY_TOKEN);
    catalog.put({"embed", known.name, "by_position"}, embed, encoding, TENON_EMBED_BY_POSITION);
    catalog.put({"embed", known.name, "tied"}, tied_embed, encoding);
  }
}

void add_linear_recipes(Catalog& catalog) {
  for (const Encoding& known : known_encodings()) {
    const auto encoding = std::cref(known);
    for (const auto& [name, shape] : shapes) {
      if (shape != Shape::extreme)
        catalog.put({"linear", known.name, name}, linear, encoding, shape);
    }
    catalog.put({"linear", known.name, "exact"}, exact_linear, encoding, 32U, 2304U);
    catalog.put({"linear", known.name, "exact_ragged"}, exact_linear, encoding, 43U,
                ragged_width(known));
    catalog.put({"linear", known.name, "saturating"}, saturating_linear, encoding);
    catalog.put({"linear", known.name, "huge"}, scaled_linear, encoding, Fill::huge);
    catalog.put({"linear", known.name, "tiny"}, scaled_linear, encoding, Fill::tiny);
  }
  catalog.put({"linear/mixed/k_quants"}, mixed_linear, std::array{"q4_k", "q6_k", "q5_k"});
  catalog.put({"linear/mixed/blocks"}, mixed_linear, std::array{"q5_0", "q4_k", "q8_0", "q4_0"});
  catalog.put({"linear/mixed/floats"}, mixed_linear,
              std::array{"f16", "q8_0", "f32", "q6_k", "bf16"});
}

}  // namespace

void add_matrix_recipes(Catalog& catalog) {
  add_embed_recipes(catalog);
  add_linear_recipes(catalog);
}

}  // namespace tenon::conformance
