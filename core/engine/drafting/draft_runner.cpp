#include "core/engine/drafting/draft_runner.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/engine/drafting/row_shares.hpp"
#include "core/graph/ports.hpp"
#include "core/sampling/distribution.hpp"

namespace tenon {
namespace {

/// A sequence that wants no draft is left this far behind, since its rows are cheaper together.
constexpr size_t most_lag = 64;

}  // namespace

/// With the target's seed the two models draw alike, and so agree more often than by chance.
/// Penalties are left out, since a sampler cannot take back a token.
DraftRunner::Progress::Progress(const PageTable& target, const DraftHint& hint)
    : table{.uses_prefix_cache = target.uses_prefix_cache},
      sampling{.temperature = hint.sampling->temperature,
               .top_k = hint.sampling->top_k,
               .top_p = hint.sampling->top_p,
               .min_p = hint.sampling->min_p,
               .seed = hint.sampling->seed},
      choice(hint.choice) {
  const CacheKey& key = target.hashes.key();
  table.hashes =
      PageHashes({.scope = key.scope, .end_user = key.end_user, .shared_pages = key.shared_pages});
}

DraftRunner::DraftRunner(Model& model, uint32_t target_vocabulary)
    : model_(model),
      cache_(model.page_budgets(), std::bind_front(&Model::grow_cache, &model)),
      shared_vocabulary_(std::min(model.config().vocabulary, target_vocabulary)) {}

void DraftRunner::run(std::vector<Order> orders) {
  std::erase_if(orders, [&](const Order& order) { return !accepts(order); });
  if (orders.size() > model_.step_outputs()) orders.resize(model_.step_outputs());
  std::vector<Order> drafting = prefill(orders);
  std::erase_if(drafting, [&](const Order& order) {
    return !cache_.begin_draft(order.progress->table, order.tokens.size());
  });
  while (!drafting.empty()) drafting = decode(drafting);
  for (const Order& order : orders) {
    cache_.end_draft(order.progress->table, order.progress->computed, false);
  }
}

void DraftRunner::release(Progress& progress) {
  cache_.release(progress.table);
  progress.computed = 0;
  progress.sampler.reset();
}

bool DraftRunner::accepts(const Order& order) {
  Progress& progress = *order.progress;
  const std::span<const TokenId> tokens = order.tokens;
  const auto is_known = [&](TokenId token) { return std::cmp_less(token, shared_vocabulary_); };
  if ((order.wanted == 0 && tokens.size() - progress.computed < most_lag) ||
      tokens.size() + order.wanted > model_.options().context ||
      !std::ranges::all_of(tokens.subspan(progress.computed), is_known)) {
    return false;
  }
  if (!progress.table.long_rope() && tokens.size() + order.wanted > model_.long_rope_start()) {
    release(progress);
    progress.table.hashes.use_long_rope();
  }
  if (progress.computed == 0) {
    release(progress);
    progress.computed = cache_.reuse_prefix(progress.table, tokens.first(tokens.size() - 1));
  }
  return true;
}

bool DraftRunner::allocate_pages(PageTable& table, size_t first, size_t end) {
  return cache_.allocate(table, end) && cache_.allocate_for_step(table, first, end);
}

/// One step over the tokens that the draft model has not seen. Returns the orders that want more.
std::vector<DraftRunner::Order> DraftRunner::prefill(std::span<const Order> orders) {
  // A later draft starts from the logits of the last token, so that waits until one is wanted.
  std::vector<uint32_t> pending;
  for (const Order& order : orders) {
    const size_t end = order.tokens.size() - (order.wanted == 0 ? 1 : 0);
    pending.push_back(static_cast<uint32_t>(end) - order.progress->computed);
  }
  const ModelOptions& options = model_.options();
  const bool is_awaited = std::ranges::any_of(orders, &Order::wanted);
  const std::vector<uint32_t> rows =
      share_rows(pending, {options.step_rows, is_awaited ? options.prompt_rows : options.step_rows,
                           model_.largest_chunk()});

  std::vector<Order> stepping;
  std::vector<Chunk> chunks;
  for (size_t i = 0; i < orders.size(); ++i) {
    Progress& progress = *orders[i].progress;
    const uint32_t end = progress.computed + rows[i];
    if (rows[i] == 0 || !allocate_pages(progress.table, progress.computed, end)) continue;
    stepping.push_back(orders[i]);
    chunks.push_back({.tokens = orders[i].tokens.subspan(progress.computed, rows[i]),
                      .first_position = progress.computed,
                      .pages = progress.table.view(),
                      .outputs = end == orders[i].tokens.size() ? 1U : 0U,
                      .long_rope = progress.table.long_rope(),
                      .argmax_only = takes_argmax(progress),
                      .earlier = {orders[i].tokens.first(progress.computed)}});
  }
  if (chunks.empty()) return {};
  const Outputs outputs = model_.wait(model_.submit(chunks));
  std::vector<Order> drafting;
  for (size_t i = 0; i < chunks.size(); ++i) {
    Progress& progress = *stepping[i].progress;
    progress.computed += static_cast<uint32_t>(chunks[i].tokens.size());
    cache_.advance(progress.table, stepping[i].tokens.first(progress.computed));
    if (chunks[i].outputs > 0 && sample(stepping[i], outputs, i)) drafting.push_back(stepping[i]);
  }
  return drafting;
}

/// One draft decode step for each sequence.
std::vector<DraftRunner::Order> DraftRunner::decode(std::span<const Order> orders) {
  std::vector<Order> stepping;
  std::vector<Chunk> chunks;
  for (const Order& order : orders) {
    PageTable& table = order.progress->table;
    const auto position = static_cast<uint32_t>(order.tokens.size() + order.draft->size() - 1);
    if (!allocate_pages(table, position, position + 1)) continue;
    stepping.push_back(order);
    chunks.push_back(
        {.tokens = std::span(*order.draft).last(1),
         .first_position = position,
         .pages = table.view(),
         .outputs = 1,
         .resume_page = order.draft->size() == 1 ? table.rollback_state : std::nullopt,
         .long_rope = table.long_rope(),
         .argmax_only = takes_argmax(*order.progress),
         .earlier = {order.tokens, std::span(*order.draft).first(order.draft->size() - 1)}});
  }
  if (chunks.empty()) return {};
  const Outputs outputs = model_.wait(model_.submit(chunks));
  std::vector<Order> drafting;
  for (size_t i = 0; i < chunks.size(); ++i) {
    if (sample(stepping[i], outputs, i)) drafting.push_back(stepping[i]);
  }
  return drafting;
}

/// The device's argmax covers the draft model's whole vocabulary, so the target must have all of
/// it.
bool DraftRunner::takes_argmax(const Progress& progress) const {
  return model_.has_argmax() && shared_vocabulary_ == model_.config().vocabulary &&
         is_plain_greedy(progress.sampling);
}

/// Takes the order's next token from its chunk's row, and says whether it wants another.
bool DraftRunner::sample(const Order& order, const Outputs& outputs, size_t chunk) const {
  const uint32_t row = model_.first_output_row(chunk);
  if (takes_argmax(*order.progress)) {
    order.draft->push_back(read_argmax(outputs[ports::argmax][row], shared_vocabulary_));
    return order.draft->size() < order.wanted;
  }
  std::optional<Sampler>& sampler = order.progress->sampler;
  if (!sampler) {
    sampler = Sampler(order.progress->sampling, shared_vocabulary_, {}, order.progress->choice);
  }
  const auto position = static_cast<uint32_t>(order.tokens.size() + order.draft->size());
  order.draft->push_back(
      sampler->sample(outputs[ports::logits][row].first(shared_vocabulary_), position));
  return order.draft->size() < order.wanted;
}

}  // namespace tenon
