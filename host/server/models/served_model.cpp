#include "host/server/models/served_model.hpp"

#include "host/server/base/hide_paths.hpp"
#include "host/server/models/question.hpp"

namespace tenon::server {
namespace {

tenon_model_stats run_warm_up(const api::Model& model, const tenon_model_info& info) {
  const std::vector<api::Token> prompt(std::clamp(info.context / 2, 1U, 8U), 0);
  const api::GenerateOptions two{.max_tokens = 2, .ignore_end = true, .prefix_cache = false};
  const bool pools = info.embedding_size > 0 || info.is_reranker;
  (pools ? model.embed_prepared({prompt}, {}) : model.generate(prompt, two)).wait();
  return model.stats();
}

}  // namespace

ServedModel::ServedModel(api::Model loaded)
    : model(std::move(loaded)), info(model.info()), warm_up(run_warm_up(model, info)) {
  if (info.has_tokenizer) tokenizer = std::make_shared<const api::Tokenizer>(model.tokenizer());
  if (!info.has_chat_template || info.is_reranker) return;
  chat.emplace(model);
  try {
    labels_ = label_tokens(*tokenizer, info.vocabulary);
  } catch (const ApiError& error) {
    no_labels_ = error;
  }
}

std::span<const api::Token> ServedModel::labels() const {
  if (!tokenizer) reject_text("model");
  if (labels_.empty()) throw ApiError(no_labels_);
  return labels_;
}

void ServedModel::reject_text(const std::string& field) const {
  std::string cause;
  try {
    model.tokenizer();
  } catch (const api::Error& error) {
    cause = error.what();
  }
  reject(field, "this model takes only token ids, so {} cannot be served: {}", field,
         hide_paths(cause));
}

TokenTotals ServedModel::totals(const TokenTotals& earlier) const {
  const tenon_model_stats now = model.stats();
  return {earlier.prompt + now.prompt_tokens - warm_up.prompt_tokens,
          earlier.cached + now.cached_tokens - warm_up.cached_tokens,
          earlier.generated + now.generated_tokens - warm_up.generated_tokens,
          earlier.preemptions + now.preemptions - warm_up.preemptions,
          earlier.drafted + now.drafted_tokens - warm_up.drafted_tokens,
          earlier.accepted + now.accepted_tokens - warm_up.accepted_tokens,
          earlier.encoded_images + now.encoded_images - warm_up.encoded_images};
}

}  // namespace tenon::server
