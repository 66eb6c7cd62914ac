#include "core/engine/engine_core.hpp"

#include <functional>
#include <utility>

#include "core/engine/mask_budget.hpp"
#include "core/engine/parallel_sampling.hpp"

namespace tenon {

using Clock = std::chrono::steady_clock;

EngineCore::EngineCore(Model& model, Model* draft, Log log, EncoderQueue* encoder)
    : model_(model),
      encoder_(encoder),
      log_(std::move(log)),
      cache_(model.page_budgets(), std::bind_front(&Model::grow_cache, &model)),
      speculator_(model, draft, cache_, stats_, log_),
      scheduler_(model, cache_, stats_, std::bind_front(&Speculator::release, &speculator_)) {}

bool EngineCore::add(const std::shared_ptr<Sequence>& sequence) {
  if (idle()) pool_contentions_ = model_.threads().contentions();
  if (!scheduler_.add(sequence)) return false;
  publish_stats();
  return true;
}

void EngineCore::step() {
  retire();
  if (idle()) return;
  try {
    schedule();
    speculator_.add_drafts(batch_);
    publish_stats();
    if (!batch_.chunks.empty()) {
      run_batch();
    } else if (awaits_images_ && encoder_->await_progress()) {
      ++stats_.steps;  // Whoever watches for a stalled model should see the encoder's work too.
    }
  } catch (...) {
    // The rows of a failed step are undefined. If scheduling threw, fail every running sequence.
    const Error error = current_error();
    for (Sequence* sequence : batch_.sequences.empty() ? scheduler_.running() : batch_.sequences) {
      if (!sequence->is_finished()) sequence->finish(FinishReason::failed, error);
    }
  }
  retire();
}

void EngineCore::schedule() {
  batch_.sequences.clear();
  batch_.chunks.clear();
  const uint32_t contentions = model_.threads().contentions();
  const bool is_contended = std::exchange(pool_contentions_, contentions) != contentions;
  std::list<SequenceGroup>& groups = scheduler_.begin_step(is_contended);
  if (encoder_ != nullptr) hold_back_for_images(groups);
  spare_mask_time_ = prepare_masks(groups, last_step_time_, model_.grammar_memory());
  scheduler_.schedule(batch_);
}

void EngineCore::hold_back_for_images(std::list<SequenceGroup>& groups) {
  const auto must_wait = [&](const ScheduledSequence* entry) {
    return !entry->sequence->prepare_images(*encoder_, model_.largest_chunk());
  };
  awaits_images_ = false;
  for (SequenceGroup& group : groups) awaits_images_ |= std::erase_if(group.ready, must_wait) > 0;
}

void EngineCore::run_batch() {
  const Clock::time_point start = Clock::now();
  const Outputs outputs = model_.wait(model_.submit(batch_.chunks));
  last_step_time_ = Clock::now() - start;

  sample_in_parallel(batch_, outputs, model_);
  const Constraint::Deadline mask_deadline = Clock::now() + spare_mask_time_;
  for (size_t index = 0; index < batch_.chunks.size(); ++index) {
    consume(index, outputs, mask_deadline);
  }
  ++stats_.steps;
}

void EngineCore::consume(size_t index, const Outputs& outputs, Constraint::Deadline mask_deadline) {
  Sequence& sequence = *batch_.sequences[index];
  const uint32_t generated = sequence.outcome().generated_tokens;
  try {
    sequence.consume(batch_.chunks[index], outputs, model_.first_output_row(index), mask_deadline);
    speculator_.commit_or_roll_back(batch_, index);
    cache_.advance(sequence.page_table(), sequence.tokens().first(sequence.computed()));
  } catch (...) {
    sequence.finish(FinishReason::failed, current_error());
  }
  stats_.generated_tokens += sequence.outcome().generated_tokens - generated;
}

void EngineCore::retire() {
  const SequenceList finished = scheduler_.retire();
  publish_stats();
  for (const ScheduledSequence& entry : finished) entry.sequence->report();
}

void EngineCore::cancel_all() {
  scheduler_.cancel_all();
  retire();
}

void EngineCore::give_back_spare_cache() {
  if (!model_.has_spare_cache()) return;
  scheduler_.preempt_all();
  cache_.clear();
  try {
    model_.free_cache();
    log_.info("emptied the cache, to make room for another model");
  } catch (...) {
    log_.warn("the cache's memory could not be given back: {}", current_error().what());
  }
  publish_stats();
}

EngineStats EngineCore::stats() const {
  const std::lock_guard lock(stats_mutex_);
  return published_stats_;
}

void EngineCore::publish_stats() {
  stats_.waiting = static_cast<uint32_t>(scheduler_.waiting_count());
  stats_.running = static_cast<uint32_t>(scheduler_.running().size());
  if (encoder_ != nullptr) {
    stats_.encoded_images = encoder_->encoded_pictures();
    stats_.encoder_bytes = encoder_->encoder().loaded_bytes();
  }
  for (size_t group = 0; group < model_.page_budgets().size(); ++group) {
    stats_.pages[group] = cache_.counts(group);
  }
  const std::lock_guard lock(stats_mutex_);
  published_stats_ = stats_;
}

}  // namespace tenon
