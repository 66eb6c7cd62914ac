#include "core/engine/scheduler.hpp"

namespace tenon {

Scheduler::Scheduler(Model& model) : model_(model), pages_(model.page_limit()) {
  running_.reserve(model.options().max_sequences);
  chunks_.reserve(model.options().max_sequences);
}

void Scheduler::step() {
  retire();
  if (idle()) return;
  try {
    schedule();
    deliver(model_.forward(chunks_));
  } catch (...) {
    for (const auto& sequence : running_) {
      if (!sequence->finished_) sequence->finish(FinishReason::failed, current_error());
    }
  }
  retire();
}

void Scheduler::cancel_all() {
  for (const auto& sequence : running_) sequence->cancel();
  for (const auto& sequence : waiting_) sequence->cancel();
  retire();
}

void Scheduler::retire() {
  const auto is_over = [this](const std::shared_ptr<Sequence>& sequence) {
    if (!sequence->finished_ && sequence->cancelled_) sequence->finish(FinishReason::cancelled);
    if (!sequence->finished_) return false;
    pages_.release(sequence->table_);
    sequence->report();
    return true;
  };
  std::erase_if(running_, is_over);
  std::erase_if(waiting_, is_over);
}

void Scheduler::schedule() {
  chunks_.clear();
  for (uint32_t rows = model_.options().step_rows; rows > 0;) {
    if (chunks_.size() == running_.size() && !admit()) break;
    Sequence& sequence = *running_[chunks_.size()];
    if (!make_room(sequence)) break;
    chunks_.push_back(sequence.next_chunk(rows));
    rows -= static_cast<uint32_t>(chunks_.back().tokens.size());
  }
}

/// Finds pages for a sequence's newest token. False if the sequence itself had to give way.
bool Scheduler::make_room(Sequence& keeper) {
  while (!pages_.extend(keeper.table_, keeper.tokens_.size())) {
    waiting_.push_front(running_.back());
    running_.pop_back();
    pages_.release(waiting_.front()->table_);
    if (waiting_.front().get() == &keeper) return false;
  }
  return true;
}

/// Starts the first waiting sequence, if there are pages for all its tokens so far.
bool Scheduler::admit() {
  if (waiting_.empty() || running_.size() == model_.options().max_sequences) return false;
  Sequence& sequence = *waiting_.front();
  pages_.reuse_prefix(sequence.table_, sequence.reusable_tokens());
  sequence.computed_ = static_cast<uint32_t>(sequence.table_.pages.size()) * page_tokens;
  if (!pages_.extend(sequence.table_, sequence.tokens_.size())) {
    pages_.release(sequence.table_);
    return false;
  }
  if (!std::exchange(sequence.started_, true)) sequence.outcome_.cached_tokens = sequence.computed_;
  running_.push_back(std::move(waiting_.front()));
  waiting_.pop_front();
  return true;
}

void Scheduler::deliver(std::span<float> logits) {
  for (size_t index = 0; index < chunks_.size(); ++index) {
    Sequence& sequence = *running_[index];
    const size_t floats = size_t{chunks_[index].outputs} * model_.config().vocabulary;
    try {
      sequence.advance(chunks_[index], logits.first(floats));
      if (sequence.request_.reuse_cache) {
        pages_.publish(sequence.table_, std::span(sequence.tokens_).first(sequence.computed_));
      }
    } catch (...) {
      sequence.finish(FinishReason::failed, current_error());
    }
    logits = logits.subspan(floats);
  }
}

}  // namespace tenon
