#include "core/engine/model/model_options.hpp"

#include <algorithm>

#include "core/graph/retention.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

constexpr uint32_t usual_cache_states = 32;

void expect_between(std::string_view name, uint32_t value, uint32_t low, uint32_t high) {
  if (value < low || value > high) {
    fail(ErrorKind::invalid_argument, "{} is {}, but must be from {} to {}", name, value, low,
         high);
  }
}

}  // namespace

const char* state_format(KvType type) {
  constexpr std::array formats{TENON_STATE_KV_F16, TENON_STATE_KV_F32, TENON_STATE_KV_Q8,
                               TENON_STATE_KV_Q4};
  return formats.at(static_cast<size_t>(type));
}

ModelOptions resolve_options(ModelOptions options, uint32_t model_context) {
  if (options.context == 0) options.context = std::min(model_context, max_context);
  expect_between("context", options.context, 1, max_context);
  expect_between("step_rows", options.step_rows, 1, max_step_rows);
  expect_between("prompt_rows", options.prompt_rows, 1, max_step_rows);
  expect_between("max_sequences", options.max_sequences, 0, max_step_rows);
  expect_between("draft_tokens", options.draft_tokens, 0, max_draft_tokens);
  expect_between("kv_window", options.kv_window, 0, max_context);
  expect_between("kv_first", options.kv_first.value_or(0), 0, max_context);
  if (options.kv_first && options.kv_window == 0) {
    fail(ErrorKind::invalid_argument, "kv_first is set, but without kv_window nothing is evicted");
  }

  if (options.cache_tokens == 0) options.cache_tokens = options.context;
  if (options.cache_states == 0) {
    // A reply holds two states, and a prompt up to the minimum.
    options.cache_states =
        std::max(usual_cache_states, 2 * options.max_sequences + min_cache_states);
  }
  expect_between("cache_states", options.cache_states, min_cache_states, max_cache_states);

  // Each sequence writes a page of its own, and has a row in each step.
  const auto pages = static_cast<uint32_t>(pages_for(options.cache_tokens));
  if (options.max_sequences == 0) options.max_sequences = pages;
  options.max_sequences = std::min(options.max_sequences, options.step_rows);
  return options;
}

}  // namespace tenon
