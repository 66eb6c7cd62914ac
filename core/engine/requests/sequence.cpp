#include "core/engine/requests/sequence.hpp"

#include <utility>

#include "core/graph/ports.hpp"

namespace tenon {
namespace {

using Clock = std::chrono::steady_clock;

/// A chat's next turn repeats its prompt, but maybe not the last few tokens, which open the reply.
constexpr size_t reply_opening = 16;

/// A request's structs and callbacks, roughly.
constexpr uint64_t fixed_request_bytes = 8 << 10;

void check_prompt(std::span<const TokenId> prompt, const Model& model, bool has_reply) {
  if (prompt.size() + (has_reply ? 1 : 0) > model.options().context) {
    fail(ErrorKind::invalid_argument, "the prompt has {} tokens, but the context holds {}{}",
         prompt.size(), model.options().context, has_reply ? ", reply included" : "");
  }
  for (const TokenId token : prompt) check_token(token, model.config().vocabulary);
}

}  // namespace

Sequence::Sequence(Request request, const Model& model)
    : request_(std::move(request)),
      context_(model.options().context),
      long_rope_start_(model.long_rope_start()),
      memory_(model.account(), MemoryUse::requests),
      tokens_(std::move(request_.prompt)) {
  if (tokens_.empty()) fail(ErrorKind::invalid_argument, "the prompt has no tokens");
  outcome_.prompt_tokens = static_cast<uint32_t>(tokens_.size());
  next_output_ = outcome_.prompt_tokens - 1;
  own_bytes_ = fixed_request_bytes + 2 * tokens().size_bytes();  // The list may double.
  for (const auto& task : request_.tasks) {
    const TaskNeeds& needs = needs_.emplace_back(task->prepare(tokens_, model.config().vocabulary));
    model.expect_output(needs.output);
    next_output_ = std::min(next_output_, needs.first_position);
    own_bytes_ += needs.bytes;
    if (Constraint* constraint = task->constraint()) constraint_ = constraint;
  }
  const auto any_task = [&](bool TaskNeeds::* need) { return std::ranges::any_of(needs_, need); };
  check_prompt(tokens_, model, any_task(&TaskNeeds::appends_tokens));
  memory_.resize(own_bytes_, "the request");
  images_ = {std::move(request_.images), model, outcome_.prompt_tokens, next_output_};
  takes_argmax_ = model.has_argmax() && std::ranges::all_of(needs_, &TaskNeeds::argmax_suffices);

  const size_t rope_position =
      any_task(&TaskNeeds::rope_by_prompt_length) ? tokens_.size() - 1 : next_output_;
  table_.hashes = PageHashes({.adapter = request_.adapter,
                              .long_rope = rope_position >= long_rope_start_,
                              .scope = request_.owner.cache_scope,
                              .end_user = request_.owner.end_user,
                              .shared_pages = request_.owner.shared_tokens / page_tokens,
                              .images = images_.cache_keys()});
  table_.uses_prefix_cache =
      request_.reuse_cache && model.is_causal() && !any_task(&TaskNeeds::bypasses_cache);
  table_.prompt_end = (tokens_.size() - std::min(tokens_.size(), reply_opening)) / page_tokens;
}

std::span<const TokenId> Sequence::reusable_tokens() const {
  return tokens().first(table_.uses_prefix_cache ? next_output_ : 0);
}

bool Sequence::prepare_images(EncoderQueue& encoder, uint32_t rows) try {
  if (images().empty()) return true;
  std::optional<Sha256> scope;
  if (request_.reuse_cache) {
    Hasher hasher;
    hasher.add(std::span(request_.owner.cache_scope));
    hasher.add(std::span(request_.owner.end_user));
    scope = hasher.finish();
  }
  return images_.fetch(computed_, computed_ + rows, encoder, request_.adapter, scope);
} catch (...) {
  finish(FinishReason::failed, current_error());
  return false;
}

Chunk Sequence::next_chunk(uint32_t rows) const {
  const uint32_t end = computed_ + rows;
  return {.tokens = tokens().subspan(computed_, rows),
          .first_position = computed_,
          .pages = table_.view(),
          .outputs = end > next_output_ ? end - next_output_ : 0,
          .adapter = request_.adapter,
          .long_rope = table_.long_rope(),
          .argmax_only = takes_argmax_,
          .images = images(),
          .second_text = request_.second_text,
          .earlier = {tokens().first(computed_)}};
}

void Sequence::presample(const Chunk& chunk, const Outputs& outputs, size_t first_row) noexcept {
  const Clock::time_point start = Clock::now();
  const OutputRows& logits = outputs[needs_.front().output];
  for (uint32_t output = 0;; ++output) {
    const std::optional<TokenId> token = request_.tasks.front()->presample(
        {next_output_ + output, logits[first_row + output], tokens_});
    if (output + 1 == chunk.outputs || token != chunk.tokens[output + 1]) break;
  }
  presample_time_ = Clock::now() - start;
}

void Sequence::consume(const Chunk& chunk, const Outputs& outputs, size_t first_row,
                       Constraint::Deadline mask_deadline) {
  const Clock::time_point start = Clock::now();
  const auto rows = static_cast<uint32_t>(chunk.tokens.size());
  const bool has_draft = rows > pending();
  computed_ += std::min(rows, pending());
  for (size_t output = 0; output < chunk.outputs && !is_finished_; ++output) {
    if (has_draft && output > 0) {
      if (chunk.tokens[output] != tokens_.back()) break;
      if (has_grammar() && !constraint_->prepare(mask_deadline)) break;
      ++computed_;
    }
    run_tasks(outputs, first_row + output);
  }
  consume_time_ = Clock::now() - start + std::exchange(presample_time_, {});
}

void Sequence::run_tasks(const Outputs& outputs, size_t row) {
  const uint32_t position = next_output_++;
  for (size_t task = 0; task < needs_.size(); ++task) {
    if (position < needs_[task].first_position) continue;
    const OutputRows& rows = outputs[takes_argmax_ ? ports::argmax : needs_[task].output];
    const TaskResult result =
        request_.tasks[task]->consume({position, rows[row], tokens_, takes_argmax_});
    if (result.next_token) {
      tokens_.push_back(*result.next_token);
      ++outcome_.generated_tokens;
    }
    if (result.finish) return finish(*result.finish);
  }
  const bool has_filled_context = outcome_.generated_tokens > 0 && tokens_.size() == context_;
  if (next_output_ == tokens_.size() || has_filled_context) finish(FinishReason::length);
}

bool Sequence::prepare_mask(Constraint::Deadline deadline) {
  try {
    return constraint_->prepare(deadline);
  } catch (...) {
    finish(FinishReason::failed, current_error());
    return false;
  }
}

void Sequence::bound_grammar_memory(uint64_t most) {
  if (is_finished_) return;
  if (constraint_->bytes() <= most && memory_.try_resize(own_bytes_ + constraint_->bytes())) return;
  constraint_->trim();
  memory_.try_resize(own_bytes_ + constraint_->bytes());
}

std::optional<DraftHint> Sequence::draft_hint() const {
  return request_.tasks.empty() ? std::nullopt : request_.tasks.back()->draft_hint();
}

uint32_t Sequence::room_for_draft() const {
  const std::optional<DraftHint> hint = draft_hint();
  if (!hint || !is_decoding()) return 0;
  const auto context_left = static_cast<uint32_t>(context_ - tokens_.size());
  return std::min({context_left, hint->tokens_left, rope_end() - computed_}) - 1;
}

void Sequence::count_draft(uint32_t drafted, uint32_t accepted) {
  outcome_.drafted_tokens += drafted;
  outcome_.accepted_tokens += accepted;
}

void Sequence::start() {
  has_started_ = true;
  outcome_.cached_tokens = computed_;
  if (request_.on_start) request_.on_start();
}

void Sequence::finish(FinishReason reason, std::optional<Error> error) {
  is_finished_ = true;
  outcome_.reason = reason;
  outcome_.error = std::move(error);
}

void Sequence::fail_for_memory() {
  finish(FinishReason::failed,
         Error(ErrorKind::out_of_memory,
               fmt::format("there is no memory for the cache of {} tokens; send fewer, or give the "
                           "model more memory or a smaller kv_type",
                           tokens_.size())));
}

void Sequence::report() {
  Request request = std::exchange(request_, {});
  constraint_ = nullptr;
  request.tasks.clear();
  images_ = {};
  memory_ = {};
  if (request.on_finish) request.on_finish(outcome_);
}

}  // namespace tenon
