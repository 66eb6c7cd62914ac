#include "core/engine/scheduler/step_budget.hpp"

#include <algorithm>

#include "core/support/system_memory.hpp"

namespace tenon {
namespace {

/// With fewer rows, a chunk spends its time reading the weights and the KV cache. A shared step
/// accepts some of that, and one that is alone next to none.
constexpr uint32_t least_shared_chunk = 16;
constexpr uint32_t least_lone_chunk = 128;

/// A decode row also needs logits and a sample, and shares no reads of the KV cache. In a recurrent
/// model it reads and writes a whole state too.
uint64_t decode_surcharge(const Model& model) { return model.is_recurrent() ? 9 : 4; }

/// A prompt's row whose logits are wanted, as for its logprobs, takes about as long again for the
/// head and a softmax over the vocabulary. Hidden states cost nothing more.
uint64_t output_surcharge(const Model& model) {
  return model.output_columns() > uint64_t{8} * model.config().hidden ? 1 : 0;
}

/// The position at which attention takes as long as a row's matmuls. Those run in 8 bits, at about
/// four times the rate of attention's floats.
uint32_t attention_break_even(const ModelConfig& config) {
  const double per_position = 2.0 * config.heads * config.head_dim;
  return static_cast<uint32_t>(std::max(1024.0, active_layer_weights(config) / per_position / 4));
}

}  // namespace

StepBudget::StepBudget(const Model& model, Use use)
    : model_(model),
      rows_(model.options().step_rows),
      outputs_(model.step_outputs()),
      work_(use == Use::alone ? 2 * rows_ : model.options().prompt_rows),
      least_rows_(use == Use::alone ? least_lone_chunk
                                    : std::min(least_shared_chunk, model.options().prompt_rows)) {}

uint64_t StepBudget::row_cost(const RowDemand& demand) const {
  if (!model_.caches_on_host()) return 1;
  return 1 + demand.position / attention_break_even(model_.config()) +
         (demand.is_decode ? decode_surcharge(model_) : 0);
}

uint64_t StepBudget::output_cost(const RowDemand& demand) const {
  return demand.is_decode ? 0 : output_surcharge(model_);
}

uint64_t StepBudget::cost(const RowDemand& demand) const {
  return demand.rows * row_cost(demand) +
         less_or_zero(demand.rows, demand.rows_without_output) * output_cost(demand);
}

uint64_t StepBudget::affordable_rows(const RowDemand& demand) const {
  const uint64_t each = row_cost(demand);
  const uint64_t plain = std::min<uint64_t>(work_ / each, demand.rows_without_output);
  return plain + (work_ - plain * each) / (each + output_cost(demand));
}

bool StepBudget::grant_free_row() {
  if (rows_ == 0 || outputs_ == 0) return false;
  --rows_;
  --outputs_;
  return true;
}

uint32_t StepBudget::grant(const RowDemand& demand) {
  const bool must_be_whole = !model_.is_causal();
  const uint32_t least = must_be_whole && least_rows_ > 0 ? demand.rows : least_rows_;
  const uint64_t affordable = std::max<uint64_t>(affordable_rows(demand), least);
  const uint32_t fitting =
      std::min({demand.rows, rows_, model_.largest_chunk(), demand.rows_without_output + outputs_});
  const auto rows = static_cast<uint32_t>(std::min<uint64_t>(fitting, affordable));
  if (rows == 0 || (must_be_whole && rows < demand.rows)) return 0;

  least_rows_ = 0;
  rows_ -= rows;
  outputs_ -= rows - std::min(rows, demand.rows_without_output);
  work_ -=
      std::min(work_, cost({demand.position, rows, demand.rows_without_output, demand.is_decode}));
  return rows;
}

}  // namespace tenon
