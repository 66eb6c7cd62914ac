// The part of the scheduler that adds drafts to a step. A row has the same bits however it is
// computed, so a draft only decides how many tokens a step gives, and never which.

#include <algorithm>

#include "core/engine/scheduler.hpp"

namespace tenon {
namespace {

/// What one more row adds to a step of one, as a share of that step, on a CPU. Each row of a
/// mixture reads experts of its own, and a recurrent model computes again after a wrong guess.
float row_cost(const ModelConfig& model) {
  const bool is_recurrent = std::ranges::count(model.delta.layers, true) > 0;
  return (model.experts.count > 0 ? 0.5F : 0.25F) + (is_recurrent ? 0.2F : 0.0F);
}

/// The chance that a guess needs, to save more than its row costs in a step that has `rows`.
float break_even(float cost, uint32_t rows) {
  return cost * static_cast<float>(rows) / (1 + cost * static_cast<float>(rows - 1));
}

}  // namespace

void Scheduler::speculate() {
  const ModelOptions& options = model_.options();
  if (options.draft_tokens == 0) return;
  uint32_t rows = 0;
  uint32_t outputs = 0;
  for (const Chunk& chunk : chunks_) {
    rows += static_cast<uint32_t>(chunk.tokens.size());
    outputs += chunk.outputs;
  }
  const float least = break_even(row_cost(model_.config()), rows);
  uint32_t spare_rows = std::min(options.step_rows - rows, model_.step_outputs() - outputs);

  std::vector<Drafter::Order> orders;
  for (Sequence* sequence : stepping_) {
    if (!sequence->request_.speculates || sequence->request_.max_tokens < 2) continue;
    const uint32_t most = std::min(
        {sequence->room_for_draft(), options.draft_tokens, model_.largest_chunk() - 1, spare_rows});
    if (most > 0) {
      if (!sequence->prompt_index_) index_prompt(*sequence);
      sequence->lookup_.follow(sequence->tokens_);
      sequence->draft_ = sequence->lookup_.guess(sequence->tokens_, most, least);
    }
    uint32_t wanted = 0;
    // A short match is a worse guess than a model's.
    if (drafter_ && most > 0 && sequence->draft_.size() < 2) {
      wanted = sequence->track_.worthwhile(most, least + drafter_->cost());
      if (wanted > 0) sequence->draft_.clear();
    }
    sequence->is_model_draft_ = wanted > 0;
    spare_rows -= wanted + static_cast<uint32_t>(sequence->draft_.size());
    orders.push_back(
        {&sequence->track_, &sequence->request_, sequence->tokens_, wanted, &sequence->draft_});
  }
  if (drafter_) draft(orders);

  for (size_t index = 0; index < stepping_.size(); ++index) {
    Sequence& sequence = *stepping_[index];
    if (sequence.draft_.empty()) continue;
    const bool has_pages = find_trial_pages(sequence);
    if (!has_pages) sequence.draft_.clear();
    chunks_[index] = has_pages ? sequence.trial_chunk() : sequence.next_chunk(1);
  }
}

/// The replies to one prompt index it once.
void Scheduler::index_prompt(Sequence& sequence) {
  const auto prompt_of = [](const Sequence& one) {
    return std::span(one.tokens_).first(one.outcome_.prompt_tokens);
  };
  const auto sibling = std::ranges::find_if(running_, [&](const Sequence* other) {
    return other->prompt_index_ && std::ranges::equal(prompt_of(*other), prompt_of(sequence));
  });
  if (sibling != running_.end()) {
    sequence.prompt_index_ = (*sibling)->prompt_index_;
  } else {
    auto index = std::make_shared<BigramIndex>();
    index->extend(prompt_of(sequence));
    sequence.prompt_index_ = std::move(index);
  }
  sequence.lookup_ = ContextLookup(sequence.prompt_index_);
}

/// No reply depends on the draft model, so its failure is no request's.
void Scheduler::draft(const std::vector<Drafter::Order>& orders) {
  try {
    drafter_->run(orders);
  } catch (...) {
    log_.warn("the draft model failed, and is no longer used: {}", current_error().what());
    drafter_.reset();
    for (const Drafter::Order& order : orders) order.draft->clear();
  }
}

/// A draft takes only pages that are spare.
bool Scheduler::find_trial_pages(Sequence& sequence) {
  PageTable& table = sequence.table_;
  const size_t end = sequence.tokens_.size() + sequence.draft_.size();
  if (pages_.extend(table, end) && pages_.prepare(table, sequence.computed_, end) &&
      pages_.begin_trial(table, sequence.computed_)) {
    return true;
  }
  pages_.end_trial(table, sequence.tokens_.size(), true);
  return false;
}

/// Keys and values after a wrong guess are just written again. A recurrent state has taken in all
/// the rows, so it goes back to before the step, and the next one computes the right rows again.
void Scheduler::settle_draft(Sequence& sequence, const Chunk& chunk) {
  const size_t drafted = sequence.draft_.size();
  const size_t accepted = sequence.computed_ - chunk.first_position - 1;
  sequence.draft_.clear();
  sequence.outcome_.drafted_tokens += drafted;
  sequence.outcome_.accepted_tokens += accepted;
  stats_.drafted_tokens += drafted;
  stats_.accepted_tokens += accepted;
  if (sequence.is_model_draft_) sequence.track_.score(drafted, accepted);

  const bool goes_back = accepted < drafted && pages_.has_states();
  if (goes_back) sequence.computed_ = chunk.first_position;
  pages_.end_trial(sequence.table_, sequence.tokens_.size(), !goes_back);
}

}  // namespace tenon
