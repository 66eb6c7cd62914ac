#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/engine/cache/page_table.hpp"
#include "core/engine/model/model.hpp"
#include "core/engine/requests/request.hpp"
#include "core/engine/requests/sequence_images.hpp"
#include "core/sampling/constraint.hpp"

namespace tenon {

/// A request inside the engine: its tokens, how many of them are computed, and its tasks. Only
/// cancel() may be called from another thread, and presample() while the engine's thread waits.
class Sequence {
 public:
  /// Fails if the model cannot serve the request, or if its account has no memory for it.
  Sequence(Request request, const Model& model);

  /// It finishes as `cancelled` within a step, unless it has finished already.
  void cancel() { is_cancelled_ = true; }
  bool is_cancelled() const { return is_cancelled_; }

  uint64_t job() const { return request_.owner.job; }
  const Outcome& outcome() const { return outcome_; }
  PageTable& page_table() { return table_; }
  const PageTable& page_table() const { return table_; }

  /// The prompt, then the reply.
  std::span<const TokenId> tokens() const { return tokens_; }
  std::span<const TokenId> prompt() const { return tokens().first(outcome_.prompt_tokens); }

  /// The tokens that the prefix cache may serve: those before the first whose output is wanted.
  std::span<const TokenId> reusable_tokens() const;

  /// How many tokens have their keys and values in the table's pages.
  uint32_t computed() const { return computed_; }

  /// After a lookup in the prefix cache, or the rollback of a draft.
  void set_computed(uint32_t count) { computed_ = count; }

  /// The tokens that are known but not computed, as far as the table's RoPE factors serve.
  uint32_t pending() const {
    return std::min(static_cast<uint32_t>(tokens_.size()), rope_end()) - computed_;
  }

  /// Of the pending tokens, the first ones, whose outputs no task wants.
  uint32_t pending_without_output() const { return std::min(pending(), next_output_ - computed_); }

  /// False in prefill, and while a preempted reply is recomputed.
  bool is_decoding() const { return pending() == 1 && outcome_.generated_tokens > 0; }

  /// Whether it must be recomputed from its start. That is so once it passes LongRoPE's original
  /// context: every key then takes the long factors, and so every layer's input changes.
  bool has_stale_pages() const { return next_output_ >= rope_end(); }

  /// To be called once its stale pages have been released.
  void renew_cache_key() { table_.hashes.use_long_rope(); }

  std::span<const ImageSpan> images() const { return images_.spans(); }

  /// Whether the features of the images in its next `rows` are done. If not, they are on their way.
  /// A failure finishes the sequence.
  bool prepare_images(EncoderQueue& encoder, uint32_t rows);

  Chunk next_chunk(uint32_t rows) const;

  /// Whether its one task samples from logits. Sampling overwrites those, so with a second task it
  /// must wait for its turn in `consume`.
  bool can_presample() const {
    return !takes_argmax_ && needs_.size() == 1 && needs_.front().appends_tokens;
  }

  /// Samples the rows that `consume` is about to get, up to the first that rejects a draft token.
  void presample(const Chunk& chunk, const Outputs& outputs, size_t first_row) noexcept;

  /// Hands a chunk's outputs, which begin at `first_row` of the step's, to the tasks. Rows past the
  /// known tokens verify a draft: they count up to the first rejected token, or the first whose
  /// mask is not ready by the deadline.
  void consume(const Chunk& chunk, const Outputs& outputs, size_t first_row,
               Constraint::Deadline mask_deadline);

  /// How long the last `consume` took, with its `presample`: sampling, grammar work and callbacks.
  std::chrono::nanoseconds consume_time() const { return consume_time_; }

  bool has_grammar() const { return constraint_ != nullptr; }

  /// Works on the next token's mask until the deadline, and says whether it is ready. A failure
  /// finishes the sequence.
  bool prepare_mask(Constraint::Deadline deadline);

  /// Counts what its grammar's matchers have cached, or drops that if it is over `most` bytes.
  void bound_grammar_memory(uint64_t most);

  /// Nothing if no task wants speculative decoding.
  std::optional<DraftHint> draft_hint() const;

  /// How many draft tokens could follow the pending one. None, unless it is decoding.
  uint32_t room_for_draft() const;
  void count_draft(uint32_t drafted, uint32_t accepted);

  /// Called at the first admission, once the prefix cache has been consulted.
  void start();
  bool has_started() const { return has_started_; }

  void finish(FinishReason reason, std::optional<Error> error = {});

  /// The budgets hold any one sequence, so this means that the system has less than was planned
  /// for.
  void fail_for_memory();

  bool is_finished() const { return is_finished_; }

  /// Tells the requester of the outcome, and frees the tasks and all that the callbacks hold.
  void report();

 private:
  /// The end of the positions that the table's RoPE factors serve. No chunk or draft crosses it.
  uint32_t rope_end() const { return table_.long_rope() ? UINT32_MAX : long_rope_start_; }

  void run_tasks(const Outputs& outputs, size_t row);

  Request request_;
  std::vector<TaskNeeds> needs_;  ///< By task.
  Constraint* constraint_ = nullptr;
  bool takes_argmax_ = false;  ///< Its tasks get the device's argmax, and no logits.
  uint32_t context_;
  uint32_t long_rope_start_;
  Reservation memory_;
  uint64_t own_bytes_ = 0;  ///< Of that memory, all but the grammar's.
  std::atomic<bool> is_cancelled_ = false;

  std::vector<TokenId> tokens_;
  SequenceImages images_;
  PageTable table_;
  uint32_t computed_ = 0;
  uint32_t next_output_ = 0;  ///< The first position whose output the tasks still want.
  std::chrono::nanoseconds presample_time_{};
  std::chrono::nanoseconds consume_time_{};
  bool has_started_ = false;
  bool is_finished_ = false;
  Outcome outcome_;
};

}  // namespace tenon
