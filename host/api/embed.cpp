// The calls of an embedding model. They prepare an input as sentence-transformers does.

#include "host/api/embed.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "host/api/event_queue.hpp"
#include "host/api/owner.hpp"
#include "host/api/request.hpp"

namespace tenon::library {
namespace {

using Tokens = std::vector<TokenId>;

bool opens_with(std::span<const TokenId> ids, std::span<const TokenId> tokens) {
  return ids.size() >= tokens.size() && std::ranges::equal(ids.first(tokens.size()), tokens);
}

bool closes_with(std::span<const TokenId> ids, std::span<const TokenId> tokens) {
  return ids.size() >= tokens.size() && std::ranges::equal(ids.last(tokens.size()), tokens);
}

/// Unlike a prompt, an input that starts with BOS gets a second one: `<s>` is also a tag of HTML.
Tokens wrapped(std::span<const TokenId> ids, const TextAssets& assets) {
  Tokens all = assets.opening_tokens;
  all.insert(all.end(), ids.begin(), ids.end());
  all.insert(all.end(), assets.closing_tokens.begin(), assets.closing_tokens.end());
  return all;
}

/// Removes the tokens beyond the limit from between the special ones, and returns their number.
size_t truncate(Tokens& ids, const LoadedModel& model) {
  // Without a tokenizer the closing tokens are unknown, and cutting them would spoil the vector.
  if (!model.has_text()) return 0;
  const TextAssets& assets = model.assets();
  const size_t opening = opens_with(ids, assets.opening_tokens) ? assets.opening_tokens.size() : 0;
  const size_t closing = closes_with(ids, assets.closing_tokens) ? assets.closing_tokens.size() : 0;
  const size_t kept = std::max(max_input_tokens(model), opening + closing);
  if (ids.size() <= kept) return 0;
  const size_t cut = ids.size() - kept;
  const auto from = ids.begin() + static_cast<ptrdiff_t>(
                                      model.sentences().truncates_left ? opening : kept - closing);
  ids.erase(from, from + static_cast<ptrdiff_t>(cut));
  return cut;
}

/// The prompt's tokens when it is tokenized alone, less a special token at its end.
size_t prompt_length(std::string_view prompt, const Tokenizer& tokenizer) {
  const Tokens ids = tokenizer.encode(prompt, true);
  return ids.size() - (!ids.empty() && tokenizer.is_control(ids.back()) ? 1 : 0);
}

void check_origin(std::span<const TokenId> ids, const LoadedModel& model) {
  const TextAssets& assets = model.assets();
  const auto require = [&](bool is_there, std::string_view verb, const Tokens& tokens) {
    if (is_there) return;
    fail(ErrorKind::invalid_argument,
         "the ids do not {} with {} (id {}), so they are not from this model's tokenizer", verb,
         assets.tokenizer->piece(tokens.front()), tokens.front());
  };
  require(opens_with(ids, assets.opening_tokens), "begin", assets.opening_tokens);
  require(closes_with(ids, assets.closing_tokens), "end", assets.closing_tokens);
  const uint32_t vocabulary = model.model().config().vocabulary;
  for (const TokenId id : ids) {
    if (id >= 0 && std::cmp_less(id, vocabulary)) continue;
    fail(ErrorKind::invalid_argument, "token {} is outside the vocabulary of {}", id, vocabulary);
  }
}

void fill(tenon_embed_input& input, Tokens ids, const LoadedModel& model) {
  input.cut_tokens = truncate(ids, model);
  input.ids = export_tokens(ids);
}

/// A copy of the model's share, since a callback may release its handle before the call returns.
std::shared_ptr<LoadedModel> embedder(const tenon_model* model) {
  std::shared_ptr<LoadedModel> state = required(model, "model").state;
  state->expect_kind(ModelKind::embedder);
  return state;
}

void submit(const std::shared_ptr<LoadedModel>& model, const tenon_embed_input& input,
            const tenon_embed_options* options, const tenon_callbacks* callbacks,
            tenon_request*& request) {
  const std::span ids = array(input.ids.ids, input.ids.count, "input.ids");
  if (input.second_text > ids.size()) {
    fail(ErrorKind::invalid_argument, "input.second_text is {}, but there are {} ids",
         input.second_text, ids.size());
  }
  Request work{.prompt = {ids.begin(), ids.end()},
               .second_text = static_cast<uint32_t>(input.second_text)};
  truncate(work.prompt, *model);
  const tenon_embed_options given = read_struct(options, "options");
  if (given.adapter != nullptr) work.adapter = model->find_adapter(given.adapter);
  work.owner = read_owner(given.owner);
  const EmbedOptions pooling{*model->model().config().embedding, input.unpooled_tokens,
                             model->sentences().truncate_dim, model->pooled_head(),
                             model->sentences().scores_are_logits};
  with_callbacks(callbacks, false, [&](const tenon_callbacks& listeners) {
    tenon_request::submit(model, std::move(work), {.embed = pooling}, std::nullopt, listeners,
                          request);
  });
}

}  // namespace

size_t max_input_tokens(const LoadedModel& model) {
  const uint32_t most = std::max(model.model().config().context, model.model().options().context);
  const uint32_t stated = model.sentences().max_seq_length;
  return stated > 0 ? std::min(stated, most) : most;
}

std::string_view find_prompt(const SentenceSettings& settings, const char* name) {
  const std::string wanted = name != nullptr ? name : settings.default_prompt_name;
  if (wanted.empty()) return {};
  if (const auto found = settings.prompts.find(wanted); found != settings.prompts.end())
    return found->second;
  std::vector<std::string_view> names;
  names.reserve(settings.prompts.size());
  for (const auto& entry : settings.prompts) names.push_back(entry.first);
  fail(ErrorKind::invalid_argument, "the model has no prompt named '{}'; it has {}", wanted,
       names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")));
}

}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_embed_prepare_text(const tenon_model* model, const char* text, size_t length,
                                      const char* prompt_name, tenon_embed_input* input) {
  return guarded([&] {
    tenon_embed_input& out = blank_struct(input, "input");
    const std::shared_ptr<LoadedModel> state = embedder(model);
    const tenon::Tokenizer& tokenizer = state->text()->tokenizer();
    const tenon::SentenceSettings& settings = state->sentences();
    const std::string_view prompt = find_prompt(settings, prompt_name);
    if (!prompt.empty() && !settings.include_prompt)
      out.unpooled_tokens = prompt_length(prompt, tokenizer);
    const std::span bytes = array(text, length, "text");
    const Tokens ids =
        tokenizer.encode(std::string(prompt).append(bytes.begin(), bytes.end()), false);
    fill(out, wrapped(ids, state->assets()), *state);
  });
}

tenon_error* tenon_embed_prepare_ids(const tenon_model* model, const tenon_token* ids, size_t count,
                                     tenon_embed_input* input) {
  return guarded([&] {
    tenon_embed_input& out = blank_struct(input, "input");
    const std::shared_ptr<LoadedModel> state = embedder(model);
    const std::span tokens = array(ids, count, "ids");
    check_origin(tokens, *state);
    fill(out, {tokens.begin(), tokens.end()}, *state);
  });
}

tenon_error* tenon_embed_prepared(tenon_model* model, const tenon_embed_input* input,
                                  const tenon_embed_options* options,
                                  const tenon_callbacks* callbacks, tenon_request** request) {
  return guarded([&] {
    cleared(request, "request");
    const tenon_embed_input given = read_struct(&required(input, "input"), "input");
    const std::shared_ptr<LoadedModel> state = required(model, "model").state;
    if (state->kind() != ModelKind::reranker) state->expect_kind(ModelKind::embedder);
    submit(state, given, options, callbacks, *request);
  });
}

tenon_error* tenon_embed(tenon_model* model, const tenon_token* ids, size_t count,
                         const tenon_embed_options* options, const tenon_callbacks* callbacks,
                         tenon_request** request) {
  return guarded([&] {
    cleared(request, "request");
    const std::span tokens = array(ids, count, "ids");
    const tenon_embed_input input{.ids = {const_cast<tenon_token*>(tokens.data()), tokens.size()}};
    submit(embedder(model), input, options, callbacks, *request);
  });
}
