#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/engine/context_lookup.hpp"
#include "core/engine/drafter.hpp"
#include "core/engine/page_cache.hpp"
#include "core/engine/request.hpp"
#include "core/engine/step_budget.hpp"
#include "core/support/memory_account.hpp"

namespace tenon {

/// A request on its way through the scheduler. Only cancel() may be called from another thread.
class Sequence : public std::enable_shared_from_this<Sequence> {
 public:
  /// Fails if the request is not one that such a model can serve, or if `memory` has no room for
  /// it.
  Sequence(Request request, const ModelConfig& model, uint32_t context, Reservation memory = {});

  /// It finishes as `cancelled` within a step, unless it has finished already.
  void cancel() { cancelled_ = true; }

  RowDemand demand() const;
  bool has_grammar() const { return request_.constraint && request_.max_tokens > 0; }

  /// Works on the next token's mask until the deadline, and says whether it is ready. A failure
  /// finishes the sequence.
  bool prepare_mask(Constraint::Deadline deadline);

  /// Counts what its grammar's matchers have cached, or drops that if it is over `most` bytes.
  void bound_grammar_memory(uint64_t most);

  // Its turns.
  uint32_t rows = 0;                         ///< In this step, without a draft.
  uint64_t last_step = 0;                    ///< In which it had rows.
  std::chrono::nanoseconds sampling_time{};  ///< In that step, with its grammar and callbacks.

 private:
  friend class Scheduler;

  /// The tokens that are known but not computed, up to `rope_end()`.
  uint32_t pending() const {
    return std::min(static_cast<uint32_t>(tokens_.size()), rope_end()) - computed_;
  }

  /// The end of the positions that the table's RoPE factors serve. No chunk or draft crosses it.
  uint32_t rope_end() const { return table_.long_rope ? UINT32_MAX : long_rope_start_; }

  /// Whether the next logits need LongRoPE's long factors, while its pages have the short ones.
  bool outgrew_short_rope() const { return next_logits_ >= rope_end(); }

  /// The tokens whose pages may come from the cache: those before the first that needs logits.
  std::span<const TokenId> reusable_tokens() const;

  Chunk next_chunk(uint32_t count) const;

  /// How many tokens could follow the next one. None, unless that is all that the step computes.
  uint32_t room_for_draft() const;

  /// The last token and the draft, with logits for each.
  Chunk trial_chunk();

  /// Takes in the logits of a chunk that has run, up to a draft's first wrong token, or the first
  /// whose mask is not ready by the deadline. `spare` has room for a row of them.
  void advance(const Chunk& chunk, std::span<float> logits, std::span<float> spare,
               Constraint::Deadline deadline);
  bool report_prompt(uint32_t position, std::span<const float> logits) const;
  void report_logprobs(uint32_t position, std::span<const float> logits) const;
  void sample(std::span<float> logits, std::span<float> spare);

  void finish(FinishReason reason, std::optional<Error> error = {});

  /// Tells the requester, and lets go of all that its callbacks hold.
  void report();

  Request request_;
  uint32_t vocabulary_;
  uint32_t columns_;  ///< Of a row of logits.
  uint32_t context_;
  uint32_t long_rope_start_;
  Reservation memory_;
  uint64_t own_bytes_;  ///< Of that, all but its grammar's.
  std::optional<Sampler> sampler_;
  std::atomic<bool> cancelled_ = false;

  std::vector<TokenId> tokens_;  ///< The prompt, then the reply.
  PageTable table_;
  uint32_t computed_ = 0;     ///< The tokens whose keys and values are in the table's pages.
  uint32_t next_logits_ = 0;  ///< The first position whose logits are still wanted.
  bool started_ = false;
  bool is_running_ = false;
  bool finished_ = false;
  Outcome outcome_;

  std::weak_ptr<const Sequence> leader_;  ///< While it waits: who computes its first pages,
  size_t leader_pages_ = 0;               ///< and how many of them.

  std::vector<TokenId> draft_;  ///< What the current step guesses will follow `tokens_`.
  std::vector<TokenId> trial_rows_;
  bool is_model_draft_ = false;
  std::shared_ptr<const BigramIndex> prompt_index_;  ///< Null until it first drafts.
  ContextLookup lookup_;
  Drafter::Track track_;
};

}  // namespace tenon
