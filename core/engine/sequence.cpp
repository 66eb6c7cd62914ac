#include "core/engine/sequence.hpp"

#include <algorithm>
#include <utility>

namespace tenon {
namespace {

/// A chat's next turn repeats its prompt, but maybe not the last few tokens, which open the reply.
constexpr size_t reply_opening = 16;

}  // namespace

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
  if (generates) check_sampling_options(request_.sampling, vocabulary);
  outcome_.prompt_tokens = static_cast<uint32_t>(tokens_.size());
  const bool reads_prompt = request_.on_prompt_logits || request_.prompt_logprobs;
  next_logits_ = reads_prompt ? 0 : outcome_.prompt_tokens - 1;
  table_.adapter = request_.adapter;
  table_.shares = request_.reuse_cache;
  table_.prompt_end = (tokens_.size() - std::min(tokens_.size(), reply_opening)) / page_tokens;
}

std::span<const TokenId> Sequence::reusable_tokens() const {
  return std::span(tokens_).first(request_.reuse_cache ? next_logits_ : 0);
}

Chunk Sequence::next_chunk(uint32_t rows) const {
  const uint32_t end = computed_ + rows;
  return {.tokens = std::span(tokens_).subspan(computed_, rows),
          .first_position = computed_,
          .pages = table_.view(),
          .outputs = end > next_logits_ ? end - next_logits_ : 0,
          .adapter = request_.adapter};
}

void Sequence::advance(const Chunk& chunk, std::span<float> logits, std::span<float> spare) {
  computed_ += static_cast<uint32_t>(chunk.tokens.size());
  for (size_t output = 0; output < chunk.outputs && !finished_; ++output) {
    const std::span<float> row = logits.subspan(output * vocabulary_, vocabulary_);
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
  const TokenId token = sampler_->sample(request_.on_logprobs ? spare : logits, next_logits_);
  tokens_.push_back(token);
  ++outcome_.generated_tokens;
  if (std::ranges::count(request_.end_tokens, token) > 0) return finish(FinishReason::end_token);

  report_logprobs(next_logits_, logits);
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
  if (request.on_finish) request.on_finish(outcome_);
}

}  // namespace tenon
