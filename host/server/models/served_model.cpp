#include "host/server/models/served_model.hpp"

namespace tenon::server {
namespace {

tenon_model_stats run_warm_up(const api::Model& model, uint32_t context) {
  const std::vector<api::Token> prompt(std::clamp(context / 2, 1U, 8U), 0);
  model.generate(prompt, {.max_tokens = 2, .ignore_end = true, .prefix_cache = false}).wait();
  return model.stats();
}

}  // namespace

ServedModel::ServedModel(api::Model loaded)
    : model(std::move(loaded)), info(model.info()), warm_up(run_warm_up(model, info.context)) {
  if (info.has_tokenizer) tokenizer = std::make_shared<const api::Tokenizer>(model.tokenizer());
  if (info.has_chat_template) chat.emplace(tokenizer);
}

TokenTotals ServedModel::totals(const TokenTotals& earlier) const {
  const tenon_model_stats now = model.stats();
  return {earlier.prompt + now.prompt_tokens - warm_up.prompt_tokens,
          earlier.cached + now.cached_tokens - warm_up.cached_tokens,
          earlier.generated + now.generated_tokens - warm_up.generated_tokens,
          earlier.preemptions + now.preemptions - warm_up.preemptions};
}

}  // namespace tenon::server
