// Fused MoE: the experts' MLPs, as a grouped GEMM.
//
// A *choice* is a row with one of its top-k experts. The step's choices are sorted by expert and
// cut into batches, so an expert's matrices are read once for all the rows that chose it, and not
// at all if none did. The team takes a *wave* of batches at a time through each stage. That keeps
// every thread busy even for one row, and keeps the intermediates small enough to stay in cache.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include <tenon/plugin/node.hpp>
#include <tenon/plugin/plain_weight.hpp>

#include "matmul/matrix.hpp"
#include "matmul/parallel.hpp"
#include "ops/activation.hpp"
#include "ops/kernels.hpp"
#include "ops/workspace.hpp"

namespace tenon::cpu {
namespace {

using plugin::Call;
using plugin::Rows;

constexpr uint32_t batch_choices = 128;
constexpr uint32_t wave_choices = 256;

enum Projection : size_t { gate, up, down, projections };

/// Where a matrix gets its prepared inputs.
enum class Source {
  own,   ///< It prepares its own: a down projection, or one with its own act-order.
  step,  ///< It copies the step's rows, which are prepared once for all the experts.
  gate   ///< An up projection that shares the prepared inputs of its expert's gate.
};

struct Weights {
  const Matrix* matrix;
  const float* bias;  ///< The matmul adds it.
  float scale = 1;
  const float* scaled_bias = nullptr;  ///< In place of `bias`, if there is a scale.
  Source source = Source::own;

  void apply_scale(float* y, size_t columns) const {
    if (scale == 1) return;
    for (size_t i = 0; i < columns; ++i)
      y[i] = std::fma(y[i], scale, scaled_bias != nullptr ? scaled_bias[i] : 0.0F);
  }
};
using ExpertWeights = std::array<Weights, projections>;

/// Consecutive choices of a wave that have the same expert.
struct Batch {
  const ExpertWeights* expert;
  uint32_t first;
  uint32_t count;
};

struct Wave {
  std::span<const uint32_t> choices;  ///< Each is row * top_k + rank.
  std::span<Batch> batches;
};

class MoeExpertsKernel final : public RegionKernel {
 public:
  MoeExpertsKernel(const tenon_node& node, const tenon_limits& limits, const KernelContext& context)
      : RegionKernel(context.threads),
        numa_nodes_(context.numa_nodes),
        op_(plugin::attributes_of<tenon_moe_experts_attributes>(node)),
        top_k_(node.inputs[1].columns),
        outputs_hidden_(node.output_count > 1),
        ids_(plugin::experts_of(node)),
        inward_(node.weights[ids_.front() * TENON_WEIGHTS_PER_EXPERT + 2 * up] != nullptr
                    ? std::vector{gate, up}
                    : std::vector{gate}),
        experts_(ids_.size()),
        local_ids_(ids_.back() + 1, ids_.size()) {
    for (size_t local_id = 0; local_id < ids_.size(); ++local_id)
      local_ids_[ids_[local_id]] = local_id;
    const uint32_t rows = plugin::max_rows(node.inputs[0], limits);
    const size_t slots = std::min(rows * top_k_, wave_choices);
    for (const Projection which : {gate, up, down}) {
      if (which == up && !is_gated()) continue;
      Buffers& buffers = buffers_[which];
      for (uint32_t i = 0; i < experts_.size(); ++i) {
        const uint32_t slot = ids_[i] * TENON_WEIGHTS_PER_EXPERT + 2 * which;
        const auto* matrix = matrix_of(node, slot, limits);
        const plugin::Epilogue after(node, slot);
        experts_[i][which] = {matrix, after.scale == 1 ? after.bias : nullptr, after.scale,
                              after.bias};
        buffers.input_bytes = std::max(buffers.input_bytes, matrix->prepared_bytes(1));
      }
      buffers.inputs = shared<std::byte>(slots * buffers.input_bytes);
      buffers.columns =
          node.weight_descs[ids_.front() * TENON_WEIGHTS_PER_EXPERT + 2 * which]->rows;
      buffers.outputs = shared<float>(slots * buffers.columns);
    }
    for (const Projection which : inward_) {
      for (ExpertWeights& expert : experts_) expert[which].source = source_for(expert, which);
      const Weights& first = experts_.front()[which];
      if (first.source == Source::step)
        prepared_rows_[which] = shared<std::byte>(first.matrix->prepared_bytes(rows));
    }
    ends_ = per_thread<uint32_t>(experts_.size() + 1);
    sorted_ = per_thread<uint32_t>(rows * top_k_);
    batches_ = per_thread<Batch>(slots);
    matmuls_ = per_thread<Matmul>(2 * slots);
    piece_ends_ = per_thread<uint32_t>(2 * slots * numa_nodes_);
  }

  void run(const Call& call) const noexcept override {
    for (const uint32_t choice : call.share(call.inputs[0].count * top_k_)) {
      if (expert_of(call, choice) == experts_.size()) {
        std::fill_n(result_of(call, choice), buffers_[down].columns, 0.0F);
        if (outputs_hidden_) std::fill_n(hidden_of(call, choice), buffers_[gate].columns, 0.0F);
      }
    }
    prepare_rows(call);
    std::span<const uint32_t> left = sort_choices(call);
    call.barrier();
    while (!left.empty()) {
      const Wave wave = cut_wave(call, left);
      for_each_choice(call, wave, &MoeExpertsKernel::gather);
      multiply(call, wave, inward_);
      for_each_choice(call, wave, &MoeExpertsKernel::activation_and_mul);
      multiply(call, wave, std::array{down});
      for_each_choice(call, wave, &MoeExpertsKernel::scatter);
      left = left.subspan(wave.choices.size());
    }
  }

 private:
  /// A projection's operands, for each choice of a wave.
  struct Buffers {
    Region<std::byte> inputs;
    size_t input_bytes = 0;
    Region<float> outputs;
    uint32_t columns = 0;
  };

  bool is_gated() const { return inward_.size() == 2; }

  /// Where a matrix gets its inputs. Call it for the first expert before the others.
  Source source_for(const ExpertWeights& expert, Projection which) const {
    const Matrix& matrix = *expert[which].matrix;
    if (which == up && matrix.shares_inputs(*expert[gate].matrix)) return Source::gate;
    const Weights& first = experts_.front()[which];
    const bool is_prepared = first.source != Source::gate && matrix.shares_inputs(*first.matrix);
    return is_prepared ? Source::step : Source::own;
  }

  /// The local index of a choice's expert, or `experts_.size()` if this node does not hold it.
  size_t expert_of(const Call& call, uint32_t choice) const {
    const float id = call.inputs[1][choice / top_k_][choice % top_k_];
    const bool is_known = id >= 0 && id < static_cast<float>(local_ids_.size());
    return is_known ? local_ids_[static_cast<size_t>(id)] : experts_.size();
  }

  float* result_of(const Call& call, uint32_t choice) const {
    return call.outputs[0][choice / top_k_] + size_t{choice % top_k_} * buffers_[down].columns;
  }

  float* hidden_of(const Call& call, uint32_t choice) const {
    return call.outputs[1][choice / top_k_] + size_t{choice % top_k_} * buffers_[gate].columns;
  }

  /// Sorts the choices by expert, by counting. Every thread does all of it, which saves a barrier.
  std::span<const uint32_t> sort_choices(const Call& call) const {
    const uint32_t count = call.inputs[0].count * top_k_;
    const std::span ends(ends_.in(call), experts_.size() + 1);
    uint32_t* sorted = sorted_.in(call);
    std::ranges::fill(ends, 0);
    for (uint32_t choice = 0; choice < count; ++choice) ++ends[expert_of(call, choice)];
    std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), 0U);
    for (uint32_t choice = 0; choice < count; ++choice)
      sorted[ends[expert_of(call, choice)]++] = choice;
    return {sorted, ends[experts_.size() - 1]};
  }

  /// The next wave: as many whole batches from the front of `left` as fit.
  Wave cut_wave(const Call& call, std::span<const uint32_t> left) const {
    const auto done = static_cast<uint32_t>(left.data() - sorted_.in(call));
    Batch* batches = batches_.in(call);
    size_t batch_count = 0;
    uint32_t taken = 0;
    while (taken < left.size()) {
      const size_t expert = expert_of(call, left[taken]);
      const uint32_t count = std::min(batch_choices, ends_.in(call)[expert] - done - taken);
      if (taken + count > wave_choices) break;
      batches[batch_count++] = {&experts_[expert], taken, count};
      taken += count;
    }
    return {left.first(taken), {batches, batch_count}};
  }

  using Stage = void (MoeExpertsKernel::*)(const Call&, const Batch&, uint32_t index,
                                           uint32_t choice) const;

  void for_each_choice(const Call& call, const Wave& wave, Stage stage) const {
    const Batch* batch = wave.batches.data();
    for (const uint32_t slot : call.share(static_cast<uint32_t>(wave.choices.size()))) {
      while (slot >= batch->first + batch->count) ++batch;
      (this->*stage)(call, *batch, slot - batch->first, wave.choices[slot]);
    }
  }

  std::byte* inputs_of(const Call& call, const Batch& batch, Projection which) const {
    const Buffers& buffers = buffers_[(*batch.expert)[which].source == Source::gate ? gate : which];
    return buffers.inputs.in(call) + batch.first * buffers.input_bytes;
  }

  Rows outputs_of(const Call& call, const Batch& batch, Projection which) const {
    const Buffers& buffers = buffers_[which];
    return {buffers.outputs.in(call) + size_t{batch.first} * buffers.columns, buffers.columns,
            buffers.columns, batch.count};
  }

  void prepare_rows(const Call& call) const {
    for (const Projection which : inward_) {
      const Weights& first = experts_.front()[which];
      if (first.source != Source::step) continue;
      for (const uint32_t row : call.share(call.inputs[0].count)) {
        first.matrix->prepare(call.inputs[0], row, prepared_rows_[which].in(call));
      }
    }
  }

  void gather(const Call& call, const Batch& batch, uint32_t index, uint32_t choice) const {
    const Rows& x = call.inputs[0];
    const uint32_t row = choice / top_k_;
    for (const Projection which : inward_) {
      const Weights& weights = (*batch.expert)[which];
      std::byte* inputs = inputs_of(call, batch, which);
      if (weights.source == Source::step) {
        weights.matrix->copy_prepared(prepared_rows_[which].in(call), x.count, row, inputs,
                                      batch.count, index);
      } else if (weights.source == Source::own) {
        weights.matrix->prepare({x[row], 0, x.columns, batch.count}, index, inputs);
      }
    }
  }

  void activation_and_mul(const Call& call, const Batch& batch, uint32_t index,
                          uint32_t choice) const {
    const Rows hidden = outputs_of(call, batch, gate);
    for (const Projection which : inward_)
      (*batch.expert)[which].apply_scale(outputs_of(call, batch, which)[index], hidden.columns);
    const float* factor = is_gated() ? outputs_of(call, batch, up)[index] : nullptr;
    activate(op_.activation, hidden[index], factor, hidden[index], hidden.columns);
    if (outputs_hidden_) std::copy_n(hidden[index], hidden.columns, hidden_of(call, choice));
    (*batch.expert)[down].matrix->prepare(hidden, index, inputs_of(call, batch, down));
  }

  void scatter(const Call& call, const Batch& batch, uint32_t index, uint32_t choice) const {
    const Rows results = outputs_of(call, batch, down);
    (*batch.expert)[down].apply_scale(results[index], results.columns);
    std::copy_n(results[index], results.columns, result_of(call, choice));
  }

  /// Runs these projections for every batch of a wave, with a barrier before and after.
  void multiply(const Call& call, const Wave& wave, std::span<const Projection> list) const {
    Matmul* matmuls = matmuls_.in(call);
    size_t count = 0;
    for (const Batch& batch : wave.batches) {
      for (const Projection which : list) {
        const Weights& weights = (*batch.expert)[which];
        matmuls[count++] = {weights.matrix, inputs_of(call, batch, which), weights.bias,
                            outputs_of(call, batch, which)};
      }
    }
    call.rewind();
    call.barrier();
    run_matmuls(call, {matmuls, count}, numa_nodes_, piece_ends_.in(call));
    call.barrier();
  }

  uint32_t numa_nodes_;
  tenon_moe_experts_attributes op_;
  uint32_t top_k_;
  bool outputs_hidden_;
  std::vector<uint32_t> ids_;
  std::vector<Projection> inward_;  ///< Those that multiply the input.
  std::vector<ExpertWeights> experts_;
  std::vector<size_t> local_ids_;  ///< By expert id.
  std::array<Buffers, projections> buffers_;
  std::array<Region<std::byte>, 2> prepared_rows_;  ///< The step's, for the gate and the up matrix.
  Region<uint32_t> ends_;  ///< Where each expert's choices end in `sorted_`.
  Region<uint32_t> sorted_;
  Region<Batch> batches_;
  Region<Matmul> matmuls_;
  Region<uint32_t> piece_ends_;
};

}  // namespace

KernelPointer make_moe_experts(const tenon_node& node, const tenon_limits& limits,
                               KernelContext& context) {
  return std::make_unique<MoeExpertsKernel>(node, limits, context);
}

}  // namespace tenon::cpu
