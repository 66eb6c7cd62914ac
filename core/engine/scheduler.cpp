#include "core/engine/scheduler.hpp"

#include <algorithm>
#include <utility>

#include "core/engine/row_shares.hpp"

namespace tenon {

Scheduler::Scheduler(Model& model, Model* draft, Log log)
    : model_(model),
      pages_(model.page_budgets()),
      spare_logits_(model.config().vocabulary),
      log_(std::move(log)) {
  if (draft != nullptr) drafter_.emplace(*draft, model);
}

void Scheduler::add(std::shared_ptr<Sequence> sequence) {
  waiting_.push_back(std::move(sequence));
  publish_stats();
}

void Scheduler::step() {
  retire();
  if (idle()) return;
  try {
    requeue_for_long_rope();
    admit();
    schedule();
    speculate();
    publish_stats();
    deliver(model_.forward(chunks_));
    ++stats_.steps;
  } catch (...) {
    const Error error = current_error();
    // The rows of a failed step are undefined. If it never got that far, nobody can tell whose.
    for (const auto& sequence : running_) {
      const bool spared = !stepping_.empty() && std::ranges::count(stepping_, sequence.get()) == 0;
      if (!spared && !sequence->finished_) sequence->finish(FinishReason::failed, error);
    }
  }
  stepping_.clear();
  retire();
}

void Scheduler::cancel_all() {
  for (const auto& sequence : running_) sequence->cancel();
  for (const auto& sequence : waiting_) sequence->cancel();
  retire();
}

EngineStats Scheduler::stats() const {
  const std::lock_guard lock(stats_mutex_);
  return published_stats_;
}

void Scheduler::publish_stats() {
  stats_.waiting = static_cast<uint32_t>(waiting_.size());
  stats_.running = static_cast<uint32_t>(running_.size());
  for (size_t group = 0; group < model_.page_budgets().size(); ++group) {
    stats_.pages[group] = pages_.counts(group);
  }
  const std::lock_guard lock(stats_mutex_);
  published_stats_ = stats_;
}

void Scheduler::retire() {
  std::vector<std::shared_ptr<Sequence>> over;
  const auto is_over = [&](const std::shared_ptr<Sequence>& sequence) {
    if (!sequence->finished_ && sequence->cancelled_) sequence->finish(FinishReason::cancelled);
    if (!sequence->finished_) return false;
    release(*sequence);
    over.push_back(sequence);
    return true;
  };
  std::erase_if(running_, is_over);
  std::erase_if(waiting_, is_over);
  publish_stats();
  for (const auto& sequence : over) sequence->report();
}

void Scheduler::release(Sequence& sequence) {
  pages_.release(sequence.table_);
  if (drafter_) drafter_->release(sequence.track_);
}

/// Past LongRoPE's original context, every key must be rotated by the long factors, and so every
/// layer's input changes. Such a sequence goes to the head of the queue, to be recomputed as a
/// preempted one is, from whatever the prefix cache has under those factors.
void Scheduler::requeue_for_long_rope() {
  for (size_t index = running_.size(); index-- > 0;) {
    Sequence& sequence = *running_[index];
    if (!sequence.outgrew_short_rope()) continue;
    waiting_.push_front(running_[index]);
    running_.erase(running_.begin() + static_cast<std::ptrdiff_t>(index));
    release(sequence);
    sequence.table_.long_rope = true;
  }
}

/// Starts waiting sequences until one does not fit. None overtakes that one, so it cannot starve.
void Scheduler::admit() {
  auto next = waiting_.begin();
  while (next != waiting_.end() && running_.size() < model_.options().max_sequences) {
    Sequence& sequence = **next;
    if (joins_later(sequence)) {
      ++next;
      continue;
    }
    sequence.computed_ = pages_.reuse_prefix(sequence.table_, sequence.reusable_tokens());
    if (!windows_have_room(sequence) || !pages_.extend(sequence.table_, sequence.tokens_.size())) {
      pages_.release(sequence.table_);
      return;
    }
    running_.push_back(std::move(*next));
    next = waiting_.erase(next);
    if (!std::exchange(sequence.started_, true)) start(sequence);
  }
}

/// Whether a running prompt is about to compute pages that `sequence` could then share. If so, it
/// is asked to leave its windows and states where the two part.
bool Scheduler::joins_later(const Sequence& sequence) {
  const std::span<const TokenId> wanted = sequence.reusable_tokens();
  for (const auto& leader : running_) {
    PageTable& table = leader->table_;
    const size_t next_boundary = (table.full + 1) * page_tokens;
    if (!table.shares || table.cache_key(0) != sequence.table_.cache_key(0) ||
        std::min(wanted.size(), leader->tokens_.size()) < next_boundary) {
      continue;
    }
    const auto common = std::ranges::mismatch(wanted, leader->tokens_).in1 - wanted.begin();
    if (std::cmp_less(common, next_boundary)) continue;
    if (table.branch <= table.full) table.branch = static_cast<size_t>(common) / page_tokens;
    return true;
  }
  return false;
}

/// Groups that do not keep all their pages get them step by step. So that a new sequence is not
/// preempted halfway through its prompt, it counts on the most that each could need.
bool Scheduler::windows_have_room(const Sequence& sequence) const {
  return std::ranges::all_of(model_.page_budgets(), [&](const PageBudget& budget) {
    if (budget.retention.keeps_all()) return true;
    const auto peak = [&](const Sequence& one) {
      return budget.peak(one.tokens_.size(), std::min(one.pending(), model_.largest_chunk()));
    };
    size_t pages = peak(sequence);
    for (const auto& other : running_) pages += peak(*other);
    return pages <= budget.limit;
  });
}

void Scheduler::start(Sequence& sequence) {
  sequence.outcome_.cached_tokens = sequence.computed_;
  stats_.prompt_tokens += sequence.outcome_.prompt_tokens;
  stats_.cached_tokens += sequence.computed_;
  if (sequence.request_.on_start) sequence.request_.on_start();
}

void Scheduler::schedule() {
  const ModelOptions& options = model_.options();
  RowLimits limits{options.step_rows, options.step_rows, model_.largest_chunk()};
  std::vector<uint32_t> pending;
  pending.reserve(running_.size());
  for (const auto& sequence : running_) {
    pending.push_back(sequence->pending());
    const bool is_replying = sequence->pending() == 1 && sequence->outcome_.generated_tokens > 0;
    if (is_replying) limits.prompts = options.prompt_rows;
  }
  const std::vector<uint32_t> rows = model_.config().is_encoder
                                         ? whole_prompts(pending, limits.step)
                                         : share_rows(pending, limits);

  chunks_.clear();
  for (size_t index = 0; index < running_.size(); ++index) {
    Sequence& sequence = *running_[index];
    if (rows[index] == 0 || !make_room(sequence, rows[index])) continue;
    stepping_.push_back(&sequence);
    chunks_.push_back(sequence.next_chunk(rows[index]));
  }
}

/// Finds pages for a sequence's next rows. False if the sequence itself had to give way, which the
/// oldest never has to: the budgets hold any one sequence.
bool Scheduler::make_room(Sequence& keeper, uint32_t rows) {
  while (!pages_.extend(keeper.table_, keeper.tokens_.size()) ||
         !pages_.prepare(keeper.table_, keeper.computed_, keeper.computed_ + rows)) {
    waiting_.push_front(running_.back());
    running_.pop_back();
    release(*waiting_.front());
    ++stats_.preemptions;
    if (waiting_.front().get() == &keeper) return false;
  }
  return true;
}

void Scheduler::deliver(std::span<float> logits) {
  for (size_t index = 0; index < chunks_.size(); ++index) {
    Sequence& sequence = *stepping_[index];
    const size_t floats = size_t{chunks_[index].outputs} * model_.config().output_columns();
    const uint32_t generated = sequence.outcome_.generated_tokens;
    try {
      sequence.advance(chunks_[index], logits.first(floats), spare_logits_);
      if (!sequence.draft_.empty()) settle_draft(sequence, chunks_[index]);
      pages_.advance(sequence.table_, std::span(sequence.tokens_).first(sequence.computed_));
    } catch (...) {
      sequence.finish(FinishReason::failed, current_error());
    }
    stats_.generated_tokens += sequence.outcome_.generated_tokens - generated;
    logits = logits.subspan(floats);
  }
}

}  // namespace tenon
