#include "core/engine/sequence.hpp"

#include <algorithm>
#include <utility>

namespace tenon {

Sequence::Sequence(Request request, uint32_t vocabulary, uint32_t context)
    : request_(std::move(request)), vocabulary_(vocabulary), context_(context) {
  tokens_ = std::move(request_.prompt);
  const bool generates = request_.max_tokens > 0;
  if (tokens_.empty()) fail(ErrorKind::invalid_argument, "the prompt has no tokens");
  if (tokens_.size() + (generates ? 1 : 0) > context) {
    fail(ErrorKind::invalid_argument, "the prompt has {} tokens, but the context holds {}{}",
         tokens_.size(), context, generates ? ", reply included" : "");
  }
  for (const TokenId token : tokens_) {
    if (token < 0 || std::cmp_greater_equal(token, vocabulary)) {
      fail(ErrorKind::invalid_argument, "token id {} is outside the vocabulary of {}", token,
           vocabulary);
    }
  }
  if (generates) sampler_.emplace(request_.sampling, vocabulary, tokens_);
  outcome_.prompt_tokens = static_cast<uint32_t>(tokens_.size());
  next_logits_ = request_.on_prompt_logits ? 0 : outcome_.prompt_tokens - 1;
}

std::span<const TokenId> Sequence::reusable_tokens() const {
  return std::span(tokens_).first(request_.reuse_cache ? next_logits_ : 0);
}

Chunk Sequence::next_chunk(uint32_t max_rows) const {
  const uint32_t end = std::min(static_cast<uint32_t>(tokens_.size()), computed_ + max_rows);
  return {.tokens = std::span(tokens_).subspan(computed_, end - computed_),
          .first_position = computed_,
          .pages = in_all_groups(table_.pages),
          .outputs = end > next_logits_ ? end - next_logits_ : 0};
}

void Sequence::advance(const Chunk& chunk, std::span<float> logits) {
  computed_ += static_cast<uint32_t>(chunk.tokens.size());
  for (size_t output = 0; output < chunk.outputs && !finished_; ++output) {
    const std::span<float> row = logits.subspan(output * vocabulary_, vocabulary_);
    const uint32_t position = next_logits_++;
    const bool reports = request_.on_prompt_logits && position < outcome_.prompt_tokens;
    if (reports && !request_.on_prompt_logits(position, row)) {
      finish(FinishReason::stopped);
    } else if (next_logits_ == tokens_.size()) {
      sample(row);
    }
  }
}

void Sequence::sample(std::span<float> logits) {
  if (!sampler_) return finish(FinishReason::length);
  const TokenId token = sampler_->sample(logits, next_logits_);
  tokens_.push_back(token);
  ++outcome_.generated_tokens;
  if (std::ranges::count(request_.end_tokens, token) > 0) {
    finish(FinishReason::end_token);
  } else if (request_.on_token && !request_.on_token(token)) {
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
  if (request.on_finish) request.on_finish(outcome_);
}

}  // namespace tenon
