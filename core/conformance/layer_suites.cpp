// The known answers of adapters, experts and recurrence.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <optional>

#include "core/conformance/test_case.hpp"

namespace tenon::conformance {
namespace {

/// The node has matrices for adapter 2 alone. The first sequence uses `adapter`, and each of
/// the others uses 1 or 2.
void lora_case(uint32_t adapter, TestCase& tc) {
  const auto adapter_of = [&](uint32_t sequence) {
    return tile_index(sequence, 2) == 0 ? adapter : 3 - adapter;
  };
  for (uint32_t i = 0; i < tc.sequences.size(); ++i) tc.sequences[i].adapter = adapter_of(i);
  const TiledWeight down = tc.draw_matrix(f32_encoding(), 8, tc.size.columns);
  const TiledWeight up = tc.draw_matrix(f32_encoding(), tc.size.outputs, 8);
  const FloatMatrix x = tc.draw(tc.size.columns);
  const FloatMatrix base = tc.draw(tc.size.outputs);
  const FloatMatrix change = product(product(x, down), up);
  const std::array<std::optional<LowRank>, 2> adapters{
      std::nullopt, LowRank{tc.graph.add_weight(down.tensor), tc.graph.add_weight(up.tensor)}};
  const Operand first = tc.input(x, {});
  tc.expect(tc.graph.lora("lora", first, tc.input(base, {}), adapters),
            [&](uint32_t row, uint32_t i) {
              const bool is_adapted = tc.sequences[row / tc.rows_per_sequence()].adapter == 2;
              return is_adapted ? base[row][i] + change[row][i] : base[row][i];
            });
}

/// The logits are log(1) to log(experts / 2), each twice. So a top-3 includes both experts of one
/// tie, and must break the next tie toward the lower index.
void moe_route(uint32_t normalizes, TestCase& tc) {
  const uint32_t best = tc.size.columns / 2;
  const auto winner = [&](uint32_t row) { return best - 2 - tile_index(row, best - 1); };
  const FloatMatrix logits = tabulate(tc.rows(), 2 * best, [&](uint32_t row, uint32_t expert) {
    return std::log(best - (expert + best - winner(row)) % best);
  });
  const auto score_of = [&](double odds) { return odds / (best * (best + 1.0)); };
  const std::array scores{score_of(best), score_of(best), score_of(best - 1)};
  const double total = normalizes != 0 ? scores[0] + scores[1] + scores[2] : 1;
  const Routing routing = tc.graph.moe_route("moe_route", tc.input(logits, {}), {3, normalizes});
  tc.expect(routing.experts, [&](uint32_t row, uint32_t rank) {
    return winner(row) + std::array{0U, best, 1U}[rank];
  });
  tc.expect(routing.shares, [&](uint32_t, uint32_t rank) { return scores[rank] / total; });
}

/// The experts are in four groups, of which two are kept. The last two have the best pairs, though
/// the first has the best expert. A bias lifts the third group's pair, whose scores are the lower.
void sigmoid_route(TestCase& tc) {
  const uint32_t size = tc.size.columns / 4;
  const auto pair_at = [&](uint32_t row) { return tile_index(row, size - 1); };
  const FloatMatrix logits = tabulate(tc.rows(), 4 * size, [&](uint32_t row, uint32_t expert) {
    const uint32_t in_pair = expert % size - pair_at(row);
    const std::array odds{in_pair == 0 ? 99.0 : 0.01, 0.01, 1.0, 3.0};
    return std::log(in_pair < 2 ? odds[expert / size] : 0.01);
  });
  const FloatMatrix bias = tabulate(
      1, 4 * size, [&](uint32_t, uint32_t expert) { return expert / size == 2 ? 0.3 : 0; });
  const WeightId scales = tc.graph.add_constant(2, 4 * size);
  const Routing routing = tc.graph.moe_route_by_scores(
      "moe_route", tc.input(logits, {}), {3, 1, 0.25F, 4, 2}, scales, tc.add_vector(bias));
  tc.expect(routing.experts, [&](uint32_t row, uint32_t rank) {
    return pair_at(row) + std::array{2 * size, 2 * size + 1, 3 * size}[rank];
  });
  tc.expect(routing.shares, [&](uint32_t, uint32_t rank) { return rank < 2 ? 0.5 : 0.75; });
}

/// The first group has the best expert, and the second the best pair.
void softmax_route(TestCase& tc) {
  static constexpr std::array odds{1.0, 7.0, 2.0, 0.5, 5.0, 4.0, 0.25, 0.25};
  const FloatMatrix logits = tabulate(tc.rows(), odds.size(), [](uint32_t row, uint32_t expert) {
    return std::log(odds[expert]) + row % 3;
  });
  const Routing routing = tc.graph.moe_route_by_scores(
      "moe_route", tc.input(logits, {}), {2, 0, 0, 2, 1, TENON_SCORE_SOFTMAX}, {}, {});
  tc.expect(routing.experts, [](uint32_t, uint32_t rank) { return 1 + rank; });
  tc.expect(routing.shares, [](uint32_t, uint32_t rank) { return odds[1 + rank] / 20; });
}

/// The score of expert e is (e + 1) / 4.
void given_route(TestCase& tc) {
  const FloatMatrix logits = tabulate(tc.rows(), 8, [](uint32_t, uint32_t expert) {
    return std::log(std::expm1(std::pow((expert + 1) / 4.0, 2)));
  });
  const auto id = [](uint32_t row, uint32_t rank) { return (row + 3 * rank) % 8; };
  const Operand first = tc.input(logits, {});
  const Routing routing =
      tc.graph.moe_route_by_scores("moe_route", first, {2, 0, 0, 1, 1, TENON_SCORE_SQRT_SOFTPLUS},
                                   {}, {}, tc.input(tabulate(tc.rows(), 2, id), {}));
  tc.expect(routing.experts, id);
  tc.expect(routing.shares, [&](uint32_t row, uint32_t rank) { return (id(row, rank) + 1) / 4.0; });
}

/// The experts are of four kinds: two matrices serve as gate and up in either order, with one of
/// two down matrices. The rows choose from the last experts backward.
void moe_experts(const Encoding& encoding, bool is_gated, TestCase& tc, float scale = 1) {
  constexpr uint32_t kinds = 4;
  const uint32_t columns = whole_blocks(tc.size.columns, encoding);
  const uint32_t width = whole_blocks(std::max(tc.size.outputs, 64U), encoding);
  const uint32_t count = tc.size.experts;
  const FloatMatrix x = tc.draw_distinct(columns);
  const std::array inward{tc.draw_matrix(encoding, width, columns),
                          tc.draw_matrix(encoding, width, columns)};
  const std::array outward{tc.draw_matrix(encoding, columns, width),
                           tc.draw_matrix(encoding, columns, width)};
  const std::array products{product(x, inward[0]), product(x, inward[1])};
  const auto down_of = [&](uint32_t kind) -> auto& { return outward[(kind + kind / 2) % 2]; };
  std::array<FloatMatrix, kinds> results;
  for (uint32_t kind = 0; kind < std::min(kinds, count); ++kind) {
    const FloatMatrix& gate = products[kind % 2];
    const FloatMatrix& up = products[1 - kind % 2];
    const auto gated = [&](uint32_t row, uint32_t i) {
      const double opened = scale * gate[row][i];
      return scale * opened * sigmoid(opened) * (is_gated ? scale * up[row][i] : 1);
    };
    results[kind] = product(tabulate(x.rows, width, gated), down_of(kind));
  }
  std::vector<Expert> experts;
  for (uint32_t id = 0; id < count; ++id) {
    const uint32_t kind = tile_index(id, kinds);
    const auto add = [&](const TiledWeight& w) {
      return Affine{tc.graph.add_weight(w.tensor),
                    scale != 1 ? std::optional(tc.graph.add_constant(scale)) : std::nullopt};
    };
    experts.push_back(
        {add(inward[kind % 2]), add(inward[1 - kind % 2]), add(down_of(kind)), scale != 1});
    if (!is_gated) experts.back().up.reset();
  }
  const auto expert_of = [&](uint32_t row, uint32_t rank) {
    return count - 1 - (tile_index(row, count) + rank) % count;
  };
  const Operand first = tc.tiled_input(x);
  const Operand top_k = tc.input(tabulate(tc.rows(), 2, expert_of), {});
  tc.expect(tc.graph.moe_experts("moe_experts", first, top_k, experts, {{TENON_ACTIVATION_SILU}}),
            [&](uint32_t row, uint32_t i) {
              const FloatMatrix& result = results[tile_index(expert_of(row, i / columns), kinds)];
              return result[tile_index(row, x.rows)][i % columns];
            });
}

void moe_combine(TestCase& tc) {
  const uint32_t width = tc.size.columns;
  const FloatMatrix results = tc.draw(2 * width);
  const FloatMatrix shares = tc.draw(2);
  const Operand first = tc.input(results, {});
  tc.expect(tc.graph.moe_combine("moe_combine", first, tc.input(shares, {})),
            [&](uint32_t row, uint32_t i) {
              return shares[row][0] * results[row][i] + shares[row][1] * results[row][width + i];
            });
}

void causal_conv1d_case(TestCase& tc) {
  constexpr uint32_t taps = 4;
  const uint32_t width = tc.size.columns;
  const FloatMatrix filter = tc.draw_vector(taps * width, 0);
  const FloatMatrix x = tc.draw(width);
  const Affine weights{tc.add_vector(filter)};
  tc.expect(tc.graph.causal_conv1d("causal_conv1d", tc.input(x, {}), weights, {taps}),
            [&](uint32_t row, uint32_t i) {
              double sum = 0;
              for (uint32_t age = 0; age <= std::min(taps - 1, tc.offset_of(row)); ++age) {
                sum += double{x[row - age][i]} * filter[0][(taps - 1 - age) * width + i];
              }
              return sum;
            });
}

/// The keys take turns among three orthonormal vectors, so the state is three separate memories.
/// Each decays at every row, and moves toward the values when its key comes up. The queries are
/// known mixtures of the same vectors.
void gated_delta_case(uint32_t head_order, TestCase& tc) {
  constexpr uint32_t slots = 3;
  const uint32_t dim = std::clamp(tc.size.columns / 4, 16U, 128U);
  const uint32_t heads = tc.size.columns / dim;
  const FloatMatrix basis = tabulate(slots, 2 * dim, [&](uint32_t slot, uint32_t i) {
    return (std::popcount((slot + 1) & i) % 2 == 0 ? 1 : -1) / std::sqrt(dim);
  });
  const auto slot_of = [](uint32_t row, uint32_t key_head) { return (row + key_head) % slots; };
  const auto share_of = [](uint32_t slot, uint32_t key_head) { return 1.0 + slot + key_head; };
  const FloatMatrix keys = tabulate(tc.rows(), 2 * dim, [&](uint32_t row, uint32_t i) {
    return basis[slot_of(row, i / dim)][i];
  });
  const FloatMatrix queries = tabulate(tc.rows(), 2 * dim, [&](uint32_t, uint32_t i) {
    double sum = 0;
    for (uint32_t slot = 0; slot < slots; ++slot) sum += share_of(slot, i / dim) * basis[slot][i];
    return sum;
  });
  const FloatMatrix values = tc.draw(heads * dim);
  const FloatMatrix a = tc.draw(heads);
  const FloatMatrix b = tc.draw(heads);
  const FloatMatrix bias = tc.draw_vector(heads, 0);

  FloatMatrix y(tc.rows(), values.columns);
  for (uint32_t head = 0; head < heads; ++head) {
    const uint32_t key_head = head_order == TENON_HEADS_TILED ? head % 2 : head / (heads / 2);
    std::vector<std::array<double, slots>> memories;
    for (uint32_t row = 0; row < tc.rows(); ++row) {
      if (tc.offset_of(row) == 0) memories.assign(dim, {});
      const double decay = std::sqrt(sigmoid(-a[row][head] - bias[0][head]));
      const double pull = sigmoid(b[row][head]);
      for (uint32_t i = 0; i < dim; ++i) {
        for (double& memory : memories[i]) memory *= decay;
        double& written = memories[i][slot_of(row, key_head)];
        written += pull * (values[row][head * dim + i] - written);
        double sum = 0;
        for (uint32_t slot = 0; slot < slots; ++slot) {
          sum += share_of(slot, key_head) * memories[i][slot];
        }
        y[row][head * dim + i] = static_cast<float>(sum);
      }
    }
  }

  const DeltaInputs inputs{tc.input(queries, {}), tc.input(keys, {}), tc.input(values, {}),
                           tc.input(a, {}), tc.input(b, {})};
  const WeightId rate = tc.graph.add_constant(-0.5F, heads);
  tc.expect(tc.graph.gated_delta("gated_delta", inputs, rate, tc.add_vector(bias), {head_order, 2}),
            [&](uint32_t row, uint32_t i) { return y[row][i]; });
}

/// B and C of each group are the same unit vector, times 2 in the second group's C. So the state is
/// one memory for each column, which the rate of -1 decays by σ(-dt).
void selective_scan_case(TestCase& tc) {
  const uint32_t dim = std::clamp(tc.size.columns / 4, 16U, 128U);
  const uint32_t heads = tc.size.columns / dim;
  const auto unit = [&](uint32_t, uint32_t i) { return (i % 3 == 0 ? -1 : 1) / std::sqrt(dim); };
  const FloatMatrix b = tabulate(tc.rows(), 2 * dim, unit);
  const FloatMatrix c = tabulate(tc.rows(), 2 * dim, [&](uint32_t row, uint32_t i) {
    return unit(row, i) * (i < dim ? 1 : 2);
  });
  const FloatMatrix x = tc.draw(heads * dim);
  const FloatMatrix dt = tc.draw(heads);
  const FloatMatrix bias = tc.draw_vector(heads, 0);
  const FloatMatrix skip = tc.draw_vector(heads, 1);

  FloatMatrix y(tc.rows(), x.columns);
  std::vector<double> memories;
  for (uint32_t row = 0; row < tc.rows(); ++row) {
    if (tc.offset_of(row) == 0) memories.assign(x.columns, 0);
    for (uint32_t head = 0; head < heads; ++head) {
      const double decay = sigmoid(-dt[row][head] - bias[0][head]);
      const double step = -std::log(decay);
      const double gain = head < heads / 2 ? 1 : 2;
      for (uint32_t i = head * dim; i < (head + 1) * dim; ++i) {
        memories[i] = decay * memories[i] + step * x[row][i];
        y[row][i] = static_cast<float>(gain * memories[i] + skip[0][head] * x[row][i]);
      }
    }
  }

  const ScanInputs inputs{tc.input(x, {}), tc.input(b, {}), tc.input(c, {}), tc.input(dt, {})};
  const ScanWeights weights{tc.graph.add_constant(-1, heads), tc.add_vector(bias),
                            tc.add_vector(skip)};
  tc.expect(tc.graph.selective_scan("selective_scan", inputs, weights, {2}),
            [&](uint32_t row, uint32_t i) { return y[row][i]; });
}

void add_expert_suites(std::vector<TestSuite>& suites) {
  for (const uint32_t normalizes : {0, 1}) {
    suites.push_back({"moe_route",
                      normalizes == 0 ? "softmax" : "normalized_softmax",
                      {[=](TestCase& tc) { moe_route(normalizes, tc); }},
                      {.columns = 32},
                      {long_step, {Axis::columns, 512}}});
  }
  suites.push_back({"moe_route",
                    "sigmoid",
                    {sigmoid_route},
                    {.columns = 32},
                    {long_step, {Axis::columns, 512}},
                    "sigmoid"});
  suites.push_back({"moe_experts",
                    "ungated",
                    {[](TestCase& tc) { moe_experts(*find_encoding("q8_0"), false, tc); }},
                    {.rows = 6, .columns = 128, .outputs = 128},
                    {long_step},
                    "ungated",
                    64});
  suites.push_back({"moe_experts",
                    "scaled",
                    {[](TestCase& tc) { moe_experts(*find_encoding("q8_0"), true, tc, 1.5F); }},
                    {.rows = 6, .columns = 128, .outputs = 128}});
  suites.push_back({"moe_route", "softmax_groups", {softmax_route}, {.columns = 8}});
  suites.push_back({"moe_route", "given_ids", {given_route}, {.columns = 8}});
  for (const char* name : {"q8_0", "f16"}) {
    suites.push_back(
        {"moe_experts",
         name,
         {[=](TestCase& tc) { moe_experts(*find_encoding(name), true, tc); }},
         {.rows = 6, .columns = 128, .outputs = 128},
         {long_step, {Axis::columns, 8192}, {Axis::outputs, 8192}, {Axis::experts, 512}},
         "",
         64});
  }
  suites.push_back({"moe_combine", "f32", {moe_combine}, {}, {long_step, wide_input}});
}

}  // namespace

void add_layer_suites(std::vector<TestSuite>& suites) {
  suites.push_back(
      {"lora", "no_matrices", {[](TestCase& tc) { lora_case(1, tc); }}, {.outputs = 256}});
  suites.push_back({"lora",
                    "rank8",
                    {[](TestCase& tc) { lora_case(2, tc); }},
                    {.outputs = 256},
                    {long_step, full_batch, wide_input, {Axis::outputs, 65'536}}});
  add_expert_suites(suites);

  const std::vector<SizeTarget> recurrent{
      full_step, {Axis::sequences, 256}, {Axis::columns, 4096}, {Axis::context, 4096}};
  // The last row is the first of a page, so its state comes from another one.
  suites.push_back(
      {"causal_conv1d", "taps4", {causal_conv1d_case}, {.rows = page_tokens + 1}, recurrent});
  suites.back().targets.front() = long_step;

  const TestSuite::Generator grouped = [](TestCase& tc) {
    gated_delta_case(TENON_HEADS_GROUPED, tc);
  };
  const TestSuite::Generator tiled = [](TestCase& tc) { gated_delta_case(TENON_HEADS_TILED, tc); };
  const Size four_heads{.rows = 8, .columns = 512};
  suites.push_back({"gated_delta", "grouped", {grouped}, four_heads});
  suites.push_back({"gated_delta", "tiled", {tiled}, four_heads});
  suites.push_back(
      {"gated_delta", "either_order", {grouped, tiled}, {.rows = 8, .columns = 32}, recurrent});
  suites.push_back({"selective_scan",
                    "two_groups",
                    {selective_scan_case},
                    {.rows = 8, .columns = 32},
                    recurrent});
}

}  // namespace tenon::conformance
