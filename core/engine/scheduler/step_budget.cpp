#include "core/engine/scheduler/step_budget.hpp"

#include <algorithm>

#include "core/support/system_memory.hpp"

namespace tenon {
namespace {

/// With fewer rows, a chunk spends its time reading the weights and the KV cache. A shared step
/// accepts some of that, and one that is alone next to none.
constexpr uint32_t min_shared_chunk = 16;
constexpr uint32_t min_uncontended_chunk = 128;

}  // namespace

StepBudget::StepBudget(const Model& model, Use use)
    : model_(model),
      costs_(model),
      rows_(model.options().step_rows),
      outputs_(model.step_outputs()),
      work_(use == Use::alone ? 2 * rows_ : model.options().prompt_rows),
      least_rows_(use == Use::alone ? min_uncontended_chunk
                                    : std::min(min_shared_chunk, model.options().prompt_rows)) {}

uint64_t StepBudget::row_cost(const RowDemand& demand) const {
  return costs_.of_row(demand.position, demand.is_decode);
}

uint64_t StepBudget::output_cost(const RowDemand& demand) const {
  return demand.is_decode ? 0 : costs_.of_prompt_output();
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

/// A chunk stops before such an image, unless it begins there. Then it takes all of it, as the
/// first grant of a step, or nothing.
uint32_t StepBudget::with_whole_images(const RowDemand& demand, uint32_t rows,
                                       uint32_t fitting) const {
  const uint32_t end = demand.position + rows;
  const ImageSpan* cut = span_up_to(demand.images, end);
  if (model_.config().images.two_way_rows == 0 || cut == nullptr || end == cut->first ||
      end >= cut->end()) {
    return rows;
  }
  if (cut->first > demand.position) return cut->first - demand.position;
  const uint32_t whole = cut->end() - demand.position;
  return least_rows_ > 0 && whole <= fitting ? whole : 0;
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
  const uint32_t rows = with_whole_images(
      demand, static_cast<uint32_t>(std::min<uint64_t>(fitting, affordable)), fitting);
  if (rows == 0 || (must_be_whole && rows < demand.rows)) return 0;

  least_rows_ = 0;
  rows_ -= rows;
  outputs_ -= rows - std::min(rows, demand.rows_without_output);
  work_ -=
      std::min(work_, cost({demand.position, rows, demand.rows_without_output, demand.is_decode}));
  return rows;
}

}  // namespace tenon
