#include "core/engine/sequence.hpp"

#include <algorithm>
#include <utility>

#include "core/models/rope_frequencies.hpp"

namespace tenon {
namespace {

/// A chat's next turn repeats its prompt, but maybe not the last few tokens, which open the reply.
constexpr size_t reply_opening = 16;

/// What a request holds outside the cache: its tokens, with room for the list to double, its biases
/// here and in the sampler, and its penalties' tables.
uint64_t bytes_of(const Request& request, uint32_t vocabulary) {
  constexpr uint64_t structs = 8 << 10;
  return structs + 2 * std::span(request.prompt).size_bytes() +
         2 * std::span(request.sampling.logit_bias).size_bytes() +
         (request.max_tokens > 0 ? vocabulary / 8 : 0);
}

}  // namespace

Sequence::Sequence(Request request, const ModelConfig& model, uint32_t context, Reservation memory)
    : request_(std::move(request)),
      vocabulary_(model.vocabulary),
      columns_(model.output_columns()),
      context_(context),
      long_rope_start_(long_rope_start(model)),
      memory_(std::move(memory)),
      own_bytes_(bytes_of(request_, vocabulary_)) {
  tokens_ = std::move(request_.prompt);
  const bool generates = request_.max_tokens > 0;
  if (model.embedding && (generates || request_.prompt_logprobs)) {
    fail(ErrorKind::invalid_argument, "an embedding model has no logits");
  }
  if (model.is_encoder) request_.reuse_cache = false;  // A row depends on those after it.
  if (tokens_.empty()) fail(ErrorKind::invalid_argument, "the prompt has no tokens");
  if (tokens_.size() + (generates ? 1 : 0) > context) {
    fail(ErrorKind::invalid_argument, "the prompt has {} tokens, but the context holds {}{}",
         tokens_.size(), context, generates ? ", reply included" : "");
  }
  for (const TokenId token : tokens_) check_token(token, vocabulary_);
  if (generates) check_sampling_options(request_.sampling, vocabulary_);
  memory_.resize(own_bytes_, "the request");
  outcome_.prompt_tokens = static_cast<uint32_t>(tokens_.size());
  const bool reads_prompt =
      (request_.on_prompt_logits && !request_.last_logits_only) || request_.prompt_logprobs;
  next_logits_ = reads_prompt ? 0 : outcome_.prompt_tokens - 1;
  table_.adapter = request_.adapter;
  // An embedding is of a whole text, so all of its rows take the factors of the last.
  table_.long_rope = (model.embedding ? tokens_.size() - 1 : next_logits_) >= long_rope_start_;
  table_.set_scope(request_.owner);
  table_.shares = request_.reuse_cache;
  table_.prompt_end = (tokens_.size() - std::min(tokens_.size(), reply_opening)) / page_tokens;
}

std::span<const TokenId> Sequence::reusable_tokens() const {
  return std::span(tokens_).first(request_.reuse_cache ? next_logits_ : 0);
}

RowDemand Sequence::demand() const {
  return {.position = computed_,
          .rows = pending(),
          .rows_without_logits = std::min(pending(), next_logits_ - computed_),
          .is_decode = pending() == 1 && outcome_.generated_tokens > 0};
}

bool Sequence::prepare_mask(Constraint::Deadline deadline) {
  try {
    return request_.constraint->prepare(deadline);
  } catch (...) {
    finish(FinishReason::failed, current_error());
    return false;
  }
}

void Sequence::bound_grammar_memory(uint64_t most) {
  Constraint& constraint = *request_.constraint;
  if (finished_) return;
  if (constraint.bytes() <= most && memory_.try_resize(own_bytes_ + constraint.bytes())) return;
  constraint.trim();
  memory_.try_resize(own_bytes_ + constraint.bytes());
}

Chunk Sequence::next_chunk(uint32_t count) const {
  const uint32_t end = computed_ + count;
  return {.tokens = std::span(tokens_).subspan(computed_, count),
          .first_position = computed_,
          .pages = table_.view(),
          .outputs = end > next_logits_ ? end - next_logits_ : 0,
          .adapter = request_.adapter,
          .long_rope = table_.long_rope};
}

uint32_t Sequence::room_for_draft() const {
  if (pending() != 1 || outcome_.generated_tokens == 0) return 0;
  const auto left = static_cast<uint32_t>(context_ - tokens_.size());
  const uint32_t wanted = request_.max_tokens - outcome_.generated_tokens;
  return std::min({left, wanted, rope_end() - computed_}) - 1;
}

Chunk Sequence::trial_chunk() {
  trial_rows_.assign(1, tokens_.back());
  trial_rows_.insert(trial_rows_.end(), draft_.begin(), draft_.end());
  Chunk chunk = next_chunk(1);
  chunk.tokens = trial_rows_;
  chunk.outputs = static_cast<uint32_t>(trial_rows_.size());
  chunk.resume_page = table_.state_before_trial;
  return chunk;
}

void Sequence::advance(const Chunk& chunk, std::span<float> logits, std::span<float> spare,
                       Constraint::Deadline deadline) {
  computed_ += static_cast<uint32_t>(chunk.tokens.size() - draft_.size());
  for (size_t output = 0; output < chunk.outputs && !finished_; ++output) {
    if (output > 0 && !draft_.empty()) {
      if (draft_[output - 1] != tokens_.back()) return;
      if (has_grammar() && !request_.constraint->prepare(deadline)) return;
      ++computed_;
    }
    const std::span<float> row = logits.subspan(output * columns_, columns_);
    const uint32_t position = next_logits_++;
    if (position < outcome_.prompt_tokens && !report_prompt(position, row)) {
      finish(FinishReason::stopped);
    } else if (next_logits_ == tokens_.size()) {
      sample(row, spare);
    }
  }
}

bool Sequence::report_prompt(uint32_t position, std::span<const float> logits) const {
  if (request_.prompt_logprobs && position + 1 < outcome_.prompt_tokens) {
    report_logprobs(position + 1, logits);
  }
  if (request_.last_logits_only && position + 1 < outcome_.prompt_tokens) return true;
  return !request_.on_prompt_logits || request_.on_prompt_logits(position, logits);
}

/// `logits` are those from before the token at `position`.
void Sequence::report_logprobs(uint32_t position, std::span<const float> logits) const {
  if (!request_.on_logprobs) return;
  const double total = log_sum_exp(logits);
  const TokenId token = tokens_[position];
  request_.on_logprobs({position,
                        {token, static_cast<float>(logits[token] - total)},
                        likeliest(logits, request_.top_logprobs, total)});
}

void Sequence::sample(std::span<float> logits, std::span<float> spare) {
  if (request_.max_tokens == 0) return finish(FinishReason::length);
  if (!sampler_) sampler_.emplace(request_.sampling, vocabulary_, tokens_, request_.choice);
  // The sampler overwrites what it is given.
  if (request_.on_logprobs) std::ranges::copy(logits, spare.begin());
  const std::span<float> given = request_.on_logprobs ? spare : logits;
  if (request_.constraint) request_.constraint->restrict(given);
  const TokenId token = sampler_->sample(given, next_logits_);
  if (request_.constraint) request_.constraint->accept(token);
  tokens_.push_back(token);
  ++outcome_.generated_tokens;
  const bool is_end = std::ranges::count(request_.end_tokens, token) > 0;
  if (!is_end || request_.end_logprobs) report_logprobs(next_logits_, logits);
  if (is_end) return finish(FinishReason::end_token);

  if (request_.on_token && !request_.on_token(token)) {
    finish(FinishReason::stopped);
  } else if (outcome_.generated_tokens == request_.max_tokens || tokens_.size() == context_) {
    finish(FinishReason::length);
  }
}

void Sequence::finish(FinishReason reason, std::optional<Error> error) {
  finished_ = true;
  outcome_.reason = reason;
  outcome_.error = std::move(error);
}

void Sequence::report() {
  const Request request = std::exchange(request_, {});
  sampler_.reset();
  lookup_ = ContextLookup();
  prompt_index_.reset();
  memory_ = {};
  if (request.on_finish) request.on_finish(outcome_);
}

}  // namespace tenon
