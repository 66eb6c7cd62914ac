#include "core/engine/model.hpp"

#include <algorithm>
#include <utility>

#include "core/engine/plan_memory.hpp"
#include "core/models/rope_frequencies.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

/// Pools of keys and values grow by this many pages, so that most steps leave them alone.
constexpr uint64_t page_growth = 16;

}  // namespace

Model::Model(const Checkpoint& checkpoint, const ModelOptions& options,
             const PlacementPolicy& policy, const Log& log, const LoadProgress& progress)
    : config_(checkpoint.config), long_rope_start_(tenon::long_rope_start(config_)) {
  ModelPlan plan = plan_model(checkpoint, options, policy, log);
  check_memory(plan, log);
  options_ = plan.options;
  page_budgets_ = plan.page_budgets;
  largest_chunk_ = tenon::largest_chunk(page_budgets_, options_);
  executor_ = std::make_unique<Executor>(std::move(plan.built.graph), std::move(plan.placement),
                                         plan.limits(), progress, options_.weights);
  executor_->claim_pages(page_limits(page_budgets_));
  logits_ = executor_->host_value(plan.built.logits);
  if (const auto& masks = plan.built.long_rope_masks) {
    short_rope_mask_ = executor_->host_value(masks->is_short.value);
    long_rope_mask_ = executor_->host_value(masks->is_long.value);
  }
}

std::span<float> Model::forward(std::span<const Chunk> chunks) {
  for (size_t group = 0; group < page_budgets_.size(); ++group) reserve_pages(chunks, group);
  if (!long_rope_mask_.empty()) fill_long_rope_masks(chunks);
  executor_->run(chunks);
  size_t outputs = 0;
  for (const Chunk& chunk : chunks) outputs += chunk.outputs;
  return logits_.first(outputs * config_.output_columns());
}

void Model::fill_long_rope_masks(std::span<const Chunk> chunks) {
  size_t row = 0;
  for (const Chunk& chunk : chunks) {
    const size_t end = chunk.first_position + chunk.tokens.size();
    if (!chunk.long_rope && end > long_rope_start_) {
      fail(ErrorKind::invalid_argument,
           "a chunk with LongRoPE's short factors ends at {}, past the original context of {}", end,
           long_rope_start_);
    }
    // The executor refuses a step of more rows than the masks hold.
    const size_t end_row = std::min(row + chunk.tokens.size(), long_rope_mask_.size());
    for (; row < end_row; ++row) {
      short_rope_mask_[row] = chunk.long_rope ? 0 : 1;
      long_rope_mask_[row] = chunk.long_rope ? 1 : 0;
    }
  }
}

void Model::reserve_pages(std::span<const Chunk> chunks, size_t group) {
  uint64_t highest = 0;
  for (const Chunk& chunk : chunks) {
    for (const uint32_t page : chunk.pages[group]) {
      if (page != no_page) highest = std::max<uint64_t>(highest, page);
    }
  }
  const PageBudget& budget = page_budgets_[group];
  const uint64_t growth = budget.retention.recurrent ? 1 : page_growth;
  const uint64_t wanted = std::min<uint64_t>((highest / growth + 1) * growth, budget.limit);
  executor_->reserve_pages(group, static_cast<uint32_t>(wanted));
}

}  // namespace tenon
