// The known answers of adapters, experts and recurrence.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <optional>

#include "core/conformance/question.hpp"

namespace tenon::conformance {
namespace {

/// The node has matrices for adapter 2 alone. The first sequence has `adapter`, and the rest
/// either.
void lora(uint32_t adapter, Question& q) {
  const auto adapter_of = [&](uint32_t sequence) {
    return pick(sequence, 2) == 0 ? adapter : 3 - adapter;
  };
  for (uint32_t i = 0; i < q.sequences.size(); ++i) q.sequences[i].adapter = adapter_of(i);
  const TiledWeight down = q.draw_matrix(f32_encoding(), 8, q.size.columns);
  const TiledWeight up = q.draw_matrix(f32_encoding(), q.size.outputs, 8);
  const Matrix x = q.draw(q.size.columns);
  const Matrix base = q.draw(q.size.outputs);
  const Matrix change = product(product(x, down), up);
  const std::array<std::optional<LowRank>, 2> adapters{
      std::nullopt, LowRank{q.graph.add_weight(down.tensor), q.graph.add_weight(up.tensor)}};
  const Operand first = q.input(x, {});
  q.expect(q.graph.lora("lora", first, q.input(base, {}), adapters), [&](uint32_t row, uint32_t i) {
    const bool is_adapted = q.sequences[row / q.rows_per_sequence()].adapter == 2;
    return is_adapted ? base[row][i] + change[row][i] : base[row][i];
  });
}

/// The logits are those of odds from 1 to half the number of experts. Each occurs in both halves,
/// so three ranks take a tie, and break one.
void moe_route(uint32_t normalizes, Question& q) {
  const uint32_t best = q.size.columns / 2;
  const auto winner = [&](uint32_t row) { return best - 2 - pick(row, best - 1); };
  const Matrix logits = tabulate(q.rows(), 2 * best, [&](uint32_t row, uint32_t expert) {
    return std::log(best - (expert + best - winner(row)) % best);
  });
  const auto score_of = [&](double odds) { return odds / (best * (best + 1.0)); };
  const std::array scores{score_of(best), score_of(best), score_of(best - 1)};
  const double total = normalizes != 0 ? scores[0] + scores[1] + scores[2] : 1;
  const Routing routing = q.graph.moe_route("moe_route", q.input(logits, {}), {3, normalizes});
  q.expect(routing.experts, [&](uint32_t row, uint32_t rank) {
    return winner(row) + std::array{0U, best, 1U}[rank];
  });
  q.expect(routing.shares, [&](uint32_t, uint32_t rank) { return scores[rank] / total; });
}

/// The experts are of four kinds: two matrices serve as gate and up in either order, with one of
/// two down matrices. The rows choose from the last experts backward.
void moe_experts(const Encoding& encoding, Question& q) {
  constexpr uint32_t kinds = 4;
  const uint32_t columns = whole_blocks(q.size.columns, encoding);
  const uint32_t width = whole_blocks(std::max(q.size.outputs, 64U), encoding);
  const uint32_t count = q.size.experts;
  const Matrix x = q.draw_distinct(columns);
  const std::array inward{q.draw_matrix(encoding, width, columns),
                          q.draw_matrix(encoding, width, columns)};
  const std::array outward{q.draw_matrix(encoding, columns, width),
                           q.draw_matrix(encoding, columns, width)};
  const std::array products{product(x, inward[0]), product(x, inward[1])};
  const auto down_of = [&](uint32_t kind) -> auto& { return outward[(kind + kind / 2) % 2]; };
  std::array<Matrix, kinds> results;
  for (uint32_t kind = 0; kind < std::min(kinds, count); ++kind) {
    const Matrix& gate = products[kind % 2];
    const Matrix& up = products[1 - kind % 2];
    const auto gated = [&](uint32_t row, uint32_t i) {
      return gate[row][i] * sigmoid(gate[row][i]) * up[row][i];
    };
    results[kind] = product(tabulate(x.rows, width, gated), down_of(kind));
  }
  std::vector<Expert> experts;
  for (uint32_t id = 0; id < count; ++id) {
    const uint32_t kind = pick(id, kinds);
    const auto add = [&](const TiledWeight& w) { return Affine{q.graph.add_weight(w.tensor)}; };
    experts.push_back({add(inward[kind % 2]), add(inward[1 - kind % 2]), add(down_of(kind))});
  }
  const auto expert_of = [&](uint32_t row, uint32_t rank) {
    return count - 1 - (pick(row, count) + rank) % count;
  };
  const Operand first = q.tiled_input(x);
  const Operand top_k = q.input(tabulate(q.rows(), 2, expert_of), {});
  q.expect(q.graph.moe_experts("moe_experts", first, top_k, experts, {{TENON_ACTIVATION_SILU}}),
           [&](uint32_t row, uint32_t i) {
             const Matrix& result = results[pick(expert_of(row, i / columns), kinds)];
             return result[pick(row, x.rows)][i % columns];
           });
}

void moe_combine(Question& q) {
  const uint32_t width = q.size.columns;
  const Matrix results = q.draw(2 * width);
  const Matrix shares = q.draw(2);
  const Operand first = q.input(results, {});
  q.expect(q.graph.moe_combine("moe_combine", first, q.input(shares, {})),
           [&](uint32_t row, uint32_t i) {
             return shares[row][0] * results[row][i] + shares[row][1] * results[row][width + i];
           });
}

void causal_conv1d(Question& q) {
  constexpr uint32_t taps = 4;
  const uint32_t width = q.size.columns;
  const Matrix filter = q.draw_vector(taps * width, 0);
  const Matrix x = q.draw(width);
  const Affine weights{q.add_vector(filter)};
  q.expect(q.graph.causal_conv1d("causal_conv1d", q.input(x, {}), weights, {taps}),
           [&](uint32_t row, uint32_t i) {
             double sum = 0;
             for (uint32_t age = 0; age <= std::min(taps - 1, q.offset_of(row)); ++age) {
               sum += double{x[row - age][i]} * filter[0][(taps - 1 - age) * width + i];
             }
             return sum;
           });
}

/// The keys take turns among three orthonormal vectors, so the state is three separate memories.
/// Each fades at every row, and moves toward the values when its key comes up. The queries are
/// known mixtures of the same vectors.
void gated_delta(uint32_t head_order, Question& q) {
  constexpr uint32_t slots = 3;
  const uint32_t dim = std::clamp(q.size.columns / 4, 16U, 128U);
  const uint32_t heads = q.size.columns / dim;
  const Matrix basis = tabulate(slots, 2 * dim, [&](uint32_t slot, uint32_t i) {
    return (std::popcount((slot + 1) & i) % 2 == 0 ? 1 : -1) / std::sqrt(dim);
  });
  const auto slot_of = [](uint32_t row, uint32_t key_head) { return (row + key_head) % slots; };
  const auto share_of = [](uint32_t slot, uint32_t key_head) { return 1.0 + slot + key_head; };
  const Matrix keys = tabulate(
      q.rows(), 2 * dim, [&](uint32_t row, uint32_t i) { return basis[slot_of(row, i / dim)][i]; });
  const Matrix queries = tabulate(q.rows(), 2 * dim, [&](uint32_t, uint32_t i) {
    double sum = 0;
    for (uint32_t slot = 0; slot < slots; ++slot) sum += share_of(slot, i / dim) * basis[slot][i];
    return sum;
  });
  const Matrix values = q.draw(heads * dim);
  const Matrix a = q.draw(heads);
  const Matrix b = q.draw(heads);
  const Matrix bias = q.draw_vector(heads, 0);

  Matrix y(q.rows(), values.columns);
  for (uint32_t head = 0; head < heads; ++head) {
    const uint32_t key_head = head_order == TENON_HEADS_TILED ? head % 2 : head / (heads / 2);
    std::vector<std::array<double, slots>> memories;
    for (uint32_t row = 0; row < q.rows(); ++row) {
      if (q.offset_of(row) == 0) memories.assign(dim, {});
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

  const DeltaInputs inputs{q.input(queries, {}), q.input(keys, {}), q.input(values, {}),
                           q.input(a, {}), q.input(b, {})};
  const WeightId rate = q.graph.add_constant(-0.5F, heads);
  q.expect(q.graph.gated_delta("gated_delta", inputs, rate, q.add_vector(bias), {head_order, 2}),
           [&](uint32_t row, uint32_t i) { return y[row][i]; });
}

void add_expert_topics(std::vector<Topic>& topics) {
  for (const uint32_t normalizes : {0, 1}) {
    topics.push_back({"moe_route",
                      normalizes == 0 ? "softmax" : "normalized_softmax",
                      {[=](Question& q) { moe_route(normalizes, q); }},
                      {.columns = 32},
                      {long_step, {Axis::columns, 512}}});
  }
  for (const char* name : {"q8_0", "f16"}) {
    topics.push_back(
        {"moe_experts",
         name,
         {[=](Question& q) { moe_experts(*find_encoding(name), q); }},
         {.rows = 6, .columns = 128, .outputs = 128},
         {long_step, {Axis::columns, 8192}, {Axis::outputs, 8192}, {Axis::experts, 512}},
         "",
         64});
  }
  topics.push_back({"moe_combine", "f32", {moe_combine}, {}, {long_step, wide_input}});
}

}  // namespace

void add_layer_topics(std::vector<Topic>& topics) {
  topics.push_back({"lora", "no_matrices", {[](Question& q) { lora(1, q); }}, {.outputs = 256}});
  topics.push_back({"lora",
                    "rank8",
                    {[](Question& q) { lora(2, q); }},
                    {.outputs = 256},
                    {long_step, full_batch, wide_input, {Axis::outputs, 65'536}}});
  add_expert_topics(topics);

  const std::vector<Reach> recurrent{
      full_step, {Axis::sequences, 256}, {Axis::columns, 4096}, {Axis::context, 4096}};
  // The last row is the first of a page, so its state comes from another one.
  topics.push_back(
      {"causal_conv1d", "taps4", {causal_conv1d}, {.rows = page_tokens + 1}, recurrent});
  topics.back().reaches.front() = long_step;

  const Topic::Form grouped = [](Question& q) { gated_delta(TENON_HEADS_GROUPED, q); };
  const Topic::Form tiled = [](Question& q) { gated_delta(TENON_HEADS_TILED, q); };
  const Size four_heads{.rows = 8, .columns = 512};
  topics.push_back({"gated_delta", "grouped", {grouped}, four_heads});
  topics.push_back({"gated_delta", "tiled", {tiled}, four_heads});
  topics.push_back(
      {"gated_delta", "either_order", {grouped, tiled}, {.rows = 8, .columns = 32}, recurrent});
}

}  // namespace tenon::conformance
