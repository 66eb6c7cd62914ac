#include "core/engine/scheduler.hpp"

#include <algorithm>
#include <utility>

#include "core/engine/turns.hpp"

namespace tenon {
namespace {

using Clock = std::chrono::steady_clock;

}  // namespace

Scheduler::Scheduler(Model& model, Model* draft, Log log)
    : model_(model),
      pages_(model.page_budgets(), std::bind_front(&Model::grow_cache, &model)),
      spare_logits_(model.config().vocabulary),
      log_(std::move(log)) {
  running_.reserve(model.options().max_sequences);
  if (draft != nullptr) drafter_.emplace(*draft, model);
}

bool Scheduler::add(const std::shared_ptr<Sequence>& sequence) {
  try {
    if (idle()) contentions_ = model_.threads().contentions();
    const uint64_t job = sequence->request_.owner.job;
    auto group = job == 0 ? groups_.end() : std::ranges::find(groups_, job, &SequenceGroup::job);
    if (group == groups_.end()) group = groups_.insert(group, {.job = job});
    group->waiting.push_back(sequence);
  } catch (const std::bad_alloc&) {
    return false;
  }
  publish_stats();
  return true;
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
    if (!chunks_.empty()) {
      const Clock::time_point start = Clock::now();
      const std::span<float> logits = model_.forward(chunks_);
      last_step_time_ = Clock::now() - start;
      deliver(logits);
      ++stats_.steps;
    }
  } catch (...) {
    // The rows of a failed step are undefined. If scheduling threw, fail every running sequence.
    const Error error = current_error();
    for (Sequence* sequence : stepping_.empty() ? running_ : stepping_) {
      if (!sequence->finished_) sequence->finish(FinishReason::failed, error);
    }
  }
  stepping_.clear();
  for (Sequence* sequence : running_) sequence->rows = 0;
  retire();
}

void Scheduler::cancel_all() {
  for (const SequenceGroup& group : groups_) {
    for (const auto& sequence : group.running) sequence->cancel();
    for (const auto& sequence : group.waiting) sequence->cancel();
  }
  retire();
}

void Scheduler::give_back_spare_cache() {
  if (!model_.has_spare_cache()) return;
  for (SequenceGroup& group : groups_) {
    while (!group.running.empty()) preempt({&group, std::prev(group.running.end())});
    group.retry_at = 0;
  }
  pages_.clear();
  try {
    model_.free_cache();
    log_.info("emptied the cache, to make room for another model");
  } catch (...) {
    log_.warn("the cache's memory could not be given back: {}", current_error().what());
  }
  publish_stats();
}

EngineStats Scheduler::stats() const {
  const std::lock_guard lock(stats_mutex_);
  return published_stats_;
}

void Scheduler::publish_stats() {
  stats_.waiting = 0;
  for (const SequenceGroup& group : groups_) stats_.waiting += group.waiting.size();
  stats_.running = static_cast<uint32_t>(running_.size());
  for (size_t group = 0; group < model_.page_budgets().size(); ++group) {
    stats_.pages[group] = pages_.counts(group);
  }
  const std::lock_guard lock(stats_mutex_);
  published_stats_ = stats_;
}

void Scheduler::retire() {
  SequenceList over;
  const auto collect = [&](SequenceList& list) {
    for (auto next = list.begin(); next != list.end();) {
      Sequence& sequence = **next;
      const auto place = next++;
      if (!sequence.finished_ && sequence.cancelled_) sequence.finish(FinishReason::cancelled);
      if (!sequence.finished_) continue;
      release(sequence);
      over.splice(over.end(), list, place);
    }
  };
  for (SequenceGroup& group : groups_) {
    collect(group.running);
    collect(group.waiting);
  }
  groups_.remove_if(
      [](const auto& group) { return group.running.empty() && group.waiting.empty(); });
  if (!over.empty()) {
    for (SequenceGroup& group : groups_) group.retry_at = 0;
  }
  publish_stats();
  for (const auto& sequence : over) sequence->report();
}

void Scheduler::release(Sequence& sequence) {
  pages_.release(sequence.table_);
  if (drafter_) drafter_->release(sequence.track_);
  if (std::exchange(sequence.is_running_, false)) std::erase(running_, &sequence);
  sequence.rows = 0;
}

/// It is recomputed when it is admitted again, from whatever the prefix cache then has.
void Scheduler::requeue(Seat seat) {
  release(**seat.place);
  seat.group->waiting.splice(seat.group->waiting.begin(), seat.group->running, seat.place);
}

void Scheduler::preempt(Seat seat) {
  requeue(seat);
  ++stats_.preemptions;
}

/// Past LongRoPE's original context, every key must be rotated by the long factors, and so every
/// layer's input changes.
void Scheduler::requeue_for_long_rope() {
  for (SequenceGroup& group : groups_) {
    for (auto next = group.running.begin(); next != group.running.end();) {
      Sequence& sequence = **next;
      const auto place = next++;
      if (!sequence.outgrew_short_rope()) continue;
      requeue({&group, place});
      sequence.table_.long_rope = true;
      group.retry_at = 0;
    }
  }
}

void Scheduler::note_company() {
  const uint32_t contentions = model_.threads().contentions();
  const bool met_model = std::exchange(contentions_, contentions) != contentions;
  for (SequenceGroup& group : groups_) group.had_company |= groups_.size() > 1 || met_model;
}

void Scheduler::schedule() {
  chunks_.clear();
  note_company();
  find_ready(groups_, last_step_time_, model_.grammar_memory());
  assign_rows(groups_, model_);
  for (const SequenceGroup& group : groups_) {
    for (Sequence* sequence : group.ready) allocate_pages(*sequence);
  }
  for (SequenceGroup& group : groups_) {
    for (const auto& sequence : group.running) {
      if (sequence->rows == 0) continue;
      sequence->last_step = stats_.steps;
      stepping_.push_back(sequence.get());
      chunks_.push_back(sequence->next_chunk(sequence->rows));
    }
  }
}

/// Finds pages for a sequence's rows, preempting until there are enough. The victim is the newest
/// sequence of the job that has the most, so the oldest job's first always advances.
void Scheduler::allocate_pages(Sequence& sequence) {
  PageTable& table = sequence.table_;
  while (sequence.rows > 0 &&
         !(pages_.extend(table, sequence.tokens_.size()) &&
           pages_.prepare(table, sequence.computed_, sequence.computed_ + sequence.rows))) {
    if (running_.size() == 1) return refuse_for_memory(sequence);
    SequenceGroup& largest = *std::max_element(
        groups_.rbegin(), groups_.rend(),
        [](const auto& a, const auto& b) { return a.running.size() < b.running.size(); });
    preempt({&largest, std::prev(largest.running.end())});
  }
}

/// The budgets hold any one sequence, so this means that the system has less than was planned for.
void Scheduler::refuse_for_memory(Sequence& sequence) {
  sequence.rows = 0;
  sequence.finish(FinishReason::failed,
                  Error(ErrorKind::out_of_memory,
                        fmt::format("there is no memory for the cache of {} tokens; send fewer, "
                                    "or give the model more memory or a smaller kv_type",
                                    sequence.tokens_.size())));
}

void Scheduler::deliver(std::span<float> logits) {
  size_t index = 0;
  for (SequenceGroup& group : groups_) {
    for (const auto& sequence : group.running) {
      if (sequence->rows == 0) continue;
      const Chunk& chunk = chunks_[index++];
      const size_t floats = size_t{chunk.outputs} * model_.config().output_columns();
      const uint32_t generated = sequence->outcome_.generated_tokens;
      const Clock::time_point start = Clock::now();
      try {
        sequence->advance(chunk, logits.first(floats), spare_logits_, start + group.grammar_credit);
        if (!sequence->draft_.empty()) settle_draft(*sequence, chunk);
        pages_.advance(sequence->table_, std::span(sequence->tokens_).first(sequence->computed_));
      } catch (...) {
        sequence->finish(FinishReason::failed, current_error());
      }
      sequence->sampling_time = Clock::now() - start;
      if (sequence->has_grammar()) group.grammar_credit -= sequence->sampling_time;
      stats_.generated_tokens += sequence->outcome_.generated_tokens - generated;
      logits = logits.subspan(floats);
    }
  }
}

}  // namespace tenon
