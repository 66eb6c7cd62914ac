#include <array>
#include <functional>
#include <memory>
#include <numeric>
#include <utility>

#include "core/conformance/fixture.hpp"
#include "core/conformance/generators.hpp"

namespace tenon::conformance {
namespace {

/// An odd number of blocks, or an odd number of weights where there are no blocks.
uint32_t ragged_width(const Encoding& encoding) {
  const uint32_t block = encoding.block_weights;
  return block * (block == 1 ? 301 : block == 2 ? 151 : block < 256 ? 11 : 3);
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

Scenario linear_by_head(const Encoding& encoding, Shape shape, Random& random) {
  Scenario s({{70, 3}, {11, 0}, {1, 1}});
  const bool ragged = shape == Shape::ragged;
  const uint32_t columns = ragged ? ragged_width(encoding) : 256;
  const uint32_t rows = ragged ? 21 : 64;
  std::vector<Affine> heads(3);
  for (Affine& head : heads) head = {matrix(s, encoding, rows, columns, Fill::product, random)};
  if (ragged) heads[1].bias = vector(s, rows, 0, random);
  s.keep(s.graph.linear_by_head("linear", input(s, shape, 3 * columns, random), heads));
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
  const FloatMatrix x = quantize_exactly(normal_matrix(s.rows(), columns, random));
  s.keep(s.graph.linear("linear", s.input(x, {}), product));
  return s;
}

/// The largest products there are, in runs of one sign, so that a narrow accumulator saturates.
Scenario saturating_linear(const Encoding& encoding, Random& random) {
  Scenario s = three_sequences();
  s.quantizes_exactly = true;
  const FloatMatrix x = tabulate(s.rows(), 256, [&](uint32_t row, uint32_t i) {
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

struct GroupVariant {
  const char* name;
  uint32_t columns;
  uint32_t group_units;  ///< 0 for the whole row.
  const char* scales;
  bool is_reordered;
};

constexpr std::array group_variants{
    GroupVariant{"smallest_groups", 256, 1, "bf16", false},
    GroupVariant{"odd_groups", 330, 3, "f32", false},
    GroupVariant{"one_group", 330, 0, "f16", false},
    GroupVariant{"reordered", 352, 4, "bf16", true},
};

std::shared_ptr<const std::vector<uint32_t>> shuffled_columns(uint32_t columns, Random& random) {
  auto order = std::make_shared<std::vector<uint32_t>>(columns);
  std::iota(order->begin(), order->end(), 0);
  for (int i = 1; std::cmp_less(i, columns); ++i) {
    std::swap((*order)[i], (*order)[random.between(0, i)]);
  }
  return order;
}

/// A table, and two matrices on one input. With act-order, each has its own column order.
Scenario grouped(const Encoding& encoding, const GroupVariant& variant, Random& random) {
  Scenario s = three_sequences();
  s.quantizes_exactly = true;
  s.draw_tokens(43, random);
  const uint32_t columns = variant.columns;
  Random orders(0, variant.name);  // They are part of the shape, which a reload must keep.
  const auto draw = [&](Fill fill) {
    const Grouping grouping{
        variant.group_units == 0 ? columns : variant.group_units * encoding.group_unit,
        find_encoding(variant.scales),
        variant.is_reordered ? shuffled_columns(columns, orders) : nullptr};
    return s.graph.add_weight(make_weight(encoding, 43, columns, fill, random, grouping).tensor);
  };
  s.keep(s.graph.embed("embed", draw(Fill::any_scale), {TENON_EMBED_BY_TOKEN}));
  const std::array products{Affine{draw(Fill::product)}, Affine{draw(Fill::product)}};

  // Only inputs of one magnitude quantize exactly whichever columns share a block.
  const FloatMatrix x =
      variant.is_reordered
          ? tabulate(s.rows(), columns, [&](auto, auto) { return 127 * random.sign(); })
          : quantize_exactly(normal_matrix(s.rows(), columns, random));
  keep_products(s, s.input(x, {}), products);
  return s;
}

void add_embed_fixtures(FixtureRegistry& registry) {
  for (const Encoding& known : known_encodings()) {
    const auto encoding = std::cref(known);
    registry.put({"embed", known.name, "by_token"}, embed, encoding, TENON_EMBED_BY_TOKEN);
    registry.put({"embed", known.name, "by_position"}, embed, encoding, TENON_EMBED_BY_POSITION)
        .is_costly = true;
    registry.put({"embed", known.name, "tied"}, tied_embed, encoding);
  }
}

void add_linear_fixtures(FixtureRegistry& registry) {
  for (const Encoding& known : known_encodings()) {
    const auto encoding = std::cref(known);
    for (const auto& [name, shape] : shapes) {
      if (shape != Shape::extreme)
        registry.put({"linear", known.name, name}, linear, encoding, shape);
    }
    registry.put({"linear", known.name, "exact"}, exact_linear, encoding, 32U, 2304U).is_costly =
        true;
    registry.put({"linear", known.name, "exact_ragged"}, exact_linear, encoding, 43U,
                 ragged_width(known));
    registry.put({"linear", known.name, "saturating"}, saturating_linear, encoding).is_costly =
        true;
    registry.put({"linear", known.name, "huge"}, scaled_linear, encoding, Fill::huge).is_costly =
        true;
    registry.put({"linear", known.name, "tiny"}, scaled_linear, encoding, Fill::tiny);
    if (!known.is_grouped()) continue;
    for (const GroupVariant& variant : group_variants) {
      registry.put({"linear", known.name, variant.name}, grouped, encoding, variant);
    }
  }
  for (const char* name : {"f16", "q4_k"}) {
    registry.put({"linear", name, "wide"}, exact_linear, std::cref(*find_encoding(name)), 19U,
                 4864U);
  }
  registry.put({"linear/mixed/k_quants"}, mixed_linear, std::array{"q4_k", "q6_k", "q5_k"});
  registry.put({"linear/mixed/blocks"}, mixed_linear, std::array{"q5_0", "q4_k", "q8_0", "q4_0"});
  registry.put({"linear/mixed/codebooks"}, mixed_linear,
               std::array{"iq2_xs", "iq4_xs", "iq2_s", "mxfp4", "iq3_xxs", "q2_k"});
  registry.put({"linear/mixed/grouped"}, mixed_linear,
               std::array{"int4", "q4_1", "fp8", "f16", "int8"});
  registry.put({"linear/mixed/floats"}, mixed_linear,
               std::array{"f16", "q8_0", "f32", "q6_k", "bf16"});
}

}  // namespace

void add_matrix_fixtures(FixtureRegistry& registry) {
  for (const char* encoding : {"f32", "bf16", "q8_0", "q4_k"}) {
    for (const auto& [name, shape] : std::span(shapes).first(3)) {
      registry.put({"linear/heads", encoding, name}, linear_by_head,
                   std::cref(*find_encoding(encoding)), shape);
    }
  }
  add_embed_fixtures(registry);
  add_linear_fixtures(registry);
}

}  // namespace tenon::conformance
