// The calls of a reranker. They join a query and a document as sentence-transformers does.

#include <algorithm>
#include <memory>
#include <vector>

#include "core/text/chat/pair_prompt.hpp"
#include "host/api/boundary.hpp"
#include "host/api/callbacks.hpp"
#include "host/api/embed.hpp"

namespace tenon::library {
namespace {

struct JoinedPair {
  std::vector<TokenId> ids;
  size_t cut_tokens = 0;
  size_t second_text = 0;
};

/// Hugging Face's `longest_first`: the longer text loses tokens until both fit or are as long, and
/// then both do. The one that was longer, or else the document, keeps the odd token.
std::pair<size_t, size_t> kept_lengths(size_t query, size_t document, size_t room) {
  const size_t shorter = std::min({query, document, room / 2});
  const size_t longer = std::min(std::max(query, document), room - shorter);
  return query > document ? std::pair(longer, shorter) : std::pair(shorter, longer);
}

JoinedPair join_by_separator(const LoadedModel& model, const TextPair& pair,
                             size_t document_limit) {
  const TextAssets& assets = model.assets();
  if (!assets.pair) {
    fail(ErrorKind::unsupported,
         "the post_processor of the model's tokenizer does not join a pair of texts as BERT's or "
         "RoBERTa's does");
  }
  const std::vector<TokenId> query =
      assets.tokenizer->encode(std::string(pair.instruction).append(pair.query), false);
  const std::vector<TokenId> document = assets.tokenizer->encode(pair.document, false);
  const size_t added =
      assets.opening_tokens.size() + assets.pair->separator.size() + assets.closing_tokens.size();
  const auto [of_query, of_document] =
      kept_lengths(query.size(), std::min(document.size(), document_limit),
                   std::max(max_input_tokens(model), added) - added);

  JoinedPair joined{assets.opening_tokens, query.size() + document.size() - of_query - of_document};
  const auto append = [&](std::span<const TokenId> ids) {
    joined.ids.insert(joined.ids.end(), ids.begin(), ids.end());
  };
  const auto kept = [&](std::span<const TokenId> ids, size_t count) {
    return model.sentences().truncates_left ? ids.last(count) : ids.first(count);
  };
  append(kept(query, of_query));
  append(assets.pair->separator);
  if (assets.pair->has_token_types) joined.second_text = joined.ids.size();
  append(kept(document, of_document));
  append(assets.closing_tokens);
  return joined;
}

/// Tokens are cut before the end of the template, which asks for the answer.
JoinedPair join_by_template(const LoadedModel& model, const TextPair& pair, size_t document_limit) {
  const Text& text = *model.text();
  const PromptText prompt = model.sentences().pairs_are_chats
                                ? render_pair(text.template_for({}).as_given(), pair)
                                : fill_in_pair(text.assets().rerank_template, pair);
  std::vector<TokenId> ids = text.tokenizer().encode(prompt);
  const size_t ending_at = prompt.plain.empty() ? 0 : prompt.plain.back().end;
  const std::vector<TokenId> ending = text.tokenizer().encode(prompt.text.substr(ending_at), false);

  size_t cut = ids.size() - std::min(ids.size(), max_input_tokens(model));
  if (document_limit < pair.document.size()) {
    const PromptText alone{std::string(pair.document), {{0, pair.document.size()}}};
    cut = std::max(
        cut, std::max(text.tokenizer().encode(alone).size(), document_limit) - document_limit);
  }
  if (cut == 0) return {std::move(ids)};
  ids.resize(ids.size() - std::min(ids.size(), cut + ending.size()));
  ids.insert(ids.end(), ending.begin(), ending.end());
  return {std::move(ids), cut};
}

JoinedPair join(const LoadedModel& model, const tenon_rerank_pair& given) {
  model.expect_kind(ModelKind::reranker);
  const std::span query = array(given.query, given.query_length, "pair.query");
  const std::span document = array(given.document, given.document_length, "pair.document");
  const TextPair pair{{query.data(), query.size()},
                      {document.data(), document.size()},
                      find_prompt(model.sentences(), given.prompt_name)};
  const size_t limit = given.max_document_tokens > 0 ? given.max_document_tokens : SIZE_MAX;
  const bool has_template =
      model.sentences().pairs_are_chats || !model.text()->assets().rerank_template.empty();
  return has_template ? join_by_template(model, pair, limit)
                      : join_by_separator(model, pair, limit);
}

using OwnedRequest = std::unique_ptr<tenon_request, decltype(&tenon_request_release)>;

/// `requests` are released, and so cancelled, if one fails.
tenon_error* score_all(tenon_model* model, std::span<JoinedPair> pairs,
                       const tenon_embed_options* options, float* scores) {
  std::vector<OwnedRequest> requests;
  requests.reserve(pairs.size());
  for (JoinedPair& pair : pairs) {
    const tenon_embed_input input{.size = sizeof input,
                                  .ids = {pair.ids.data(), pair.ids.size()},
                                  .second_text = pair.second_text};
    const tenon_callbacks callbacks{
        .size = sizeof callbacks,
        .user = scores + requests.size(),
        .on_embedding = [](void* score, tenon_request*, const float* vector, size_t) {
          *static_cast<float*>(score) = vector[0];
        }};
    tenon_request* request = nullptr;
    if (auto* error = tenon_embed_prepared(model, &input, options, &callbacks, &request))
      return error;
    requests.emplace_back(request, tenon_request_release);
  }
  for (const OwnedRequest& request : requests) {
    if (tenon_error* error = tenon_request_wait(request.get(), -1, nullptr)) return error;
  }
  return nullptr;
}

}  // namespace
}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_rerank_prepare(const tenon_model* model, const tenon_rerank_pair* pair,
                                  tenon_embed_input* input) {
  return guarded([&] {
    tenon_embed_input& out = blank_struct(input, "input");
    const JoinedPair joined =
        join(*required(model, "model").state, read_struct(&required(pair, "pair"), "pair"));
    out.cut_tokens = joined.cut_tokens;
    out.second_text = joined.second_text;
    out.ids = export_tokens(joined.ids);
  });
}

tenon_error* tenon_rerank(tenon_model* model, const char* query, const char* const* documents,
                          size_t count, const tenon_embed_options* options, float* scores) {
  tenon_error* failure = nullptr;
  tenon_error* refusal = guarded([&] {
    refuse_inside_callback("tenon_rerank");
    const LoadedModel& state = *required(model, "model").state;
    state.expect_kind(ModelKind::reranker);
    const std::string_view asked = required_text(query, "query");
    array(scores, count, "scores");
    std::vector<JoinedPair> pairs;
    for (const char* each : array(documents, count, "documents")) {
      const std::string_view document = required_text(each, "a document");
      pairs.push_back(
          join(state, {0, asked.data(), asked.size(), document.data(), document.size()}));
    }
    failure = score_all(model, pairs, options, scores);
  });
  return refusal != nullptr ? refusal : failure;
}
