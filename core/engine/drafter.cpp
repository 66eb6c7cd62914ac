#include "core/engine/drafter.hpp"

#include <algorithm>
#include <utility>

#include "core/engine/row_shares.hpp"

namespace tenon {
namespace {

/// A sequence that wants no draft is left this far behind, since its rows are cheaper together.
constexpr size_t most_lag = 64;

constexpr float learning_rate = 1.0F / 16;

/// How quickly a track that has stopped drafting forgets why, and so tries again.
constexpr float forgetting_rate = 1.0F / 64;

double active_weights(const Model& model) {
  const ModelConfig& config = model.config();
  return 1.0 * config.hidden * config.vocabulary + config.layers * active_layer_weights(config);
}

/// With the target's seed the two draw alike, and so agree more often than by chance. Penalties
/// are left out, since a sampler cannot take back a token.
Sampler sampler_for(const Request& request, uint32_t vocabulary) {
  const SamplingOptions& given = request.sampling;
  return {{.temperature = given.temperature,
           .top_k = given.top_k,
           .top_p = given.top_p,
           .min_p = given.min_p,
           .seed = given.seed},
          vocabulary,
          {},
          request.choice};
}

}  // namespace

void Drafter::Track::score(size_t drafted, size_t accepted) {
  for (size_t i = 0; i < std::min(drafted, accepted + 1); ++i) {
    hit_rate_ += learning_rate * ((i < accepted ? 1.0F : 0.0F) - hit_rate_);
  }
}

uint32_t Drafter::Track::worthwhile(uint32_t most, float least) {
  uint32_t count = 0;
  for (float chance = hit_rate_; count < most && chance > least; ++count) chance *= hit_rate_;
  if (count == 0) hit_rate_ += forgetting_rate * (1 - hit_rate_);
  return count;
}

Drafter::Drafter(Model& model, const Model& target)
    : model_(model),
      pages_(model.page_budgets(), std::bind_front(&Model::grow_cache, &model)),
      shared_vocabulary_(std::min(model.config().vocabulary, target.config().vocabulary)),
      cost_(static_cast<float>(active_weights(model) / active_weights(target))) {}

void Drafter::run(std::vector<Order> orders) {
  std::erase_if(orders, [&](const Order& order) { return !takes(order); });
  if (orders.size() > model_.step_outputs()) orders.resize(model_.step_outputs());
  std::vector<Order> drafting = catch_up(orders);
  std::erase_if(drafting, [&](const Order& order) {
    return !pages_.begin_trial(order.track->table_, order.tokens.size());
  });
  while (!drafting.empty()) drafting = go_on(drafting);
  for (const Order& order : orders) {
    pages_.end_trial(order.track->table_, order.track->computed_, false);
  }
}

void Drafter::release(Track& track) {
  pages_.release(track.table_);
  track.computed_ = 0;
  track.sampler_.reset();
}

bool Drafter::takes(const Order& order) {
  Track& track = *order.track;
  const std::span<const TokenId> tokens = order.tokens;
  const auto is_known = [&](TokenId token) { return std::cmp_less(token, shared_vocabulary_); };
  if ((order.wanted == 0 && tokens.size() - track.computed_ < most_lag) ||
      tokens.size() + order.wanted > model_.options().context ||
      !std::ranges::all_of(tokens.subspan(track.computed_), is_known)) {
    return false;
  }
  if (!track.table_.long_rope && tokens.size() + order.wanted > model_.long_rope_start()) {
    release(track);
    track.table_.long_rope = true;
  }
  if (track.computed_ == 0) {
    release(track);
    track.table_.set_scope(order.request->owner);
    track.table_.shares = order.request->reuse_cache;
    track.computed_ = pages_.reuse_prefix(track.table_, tokens.first(tokens.size() - 1));
  }
  return true;
}

bool Drafter::find_pages(Track& track, size_t first, size_t end) {
  return pages_.extend(track.table_, end) && pages_.prepare(track.table_, first, end);
}

/// One step over the tokens that it has not seen. Returns the orders that want more than it gave.
std::vector<Drafter::Order> Drafter::catch_up(std::span<const Order> orders) {
  // A later draft starts from the logits of the last token, so that waits until one is wanted.
  std::vector<uint32_t> pending;
  for (const Order& order : orders) {
    const size_t end = order.tokens.size() - (order.wanted == 0 ? 1 : 0);
    pending.push_back(static_cast<uint32_t>(end) - order.track->computed_);
  }
  const ModelOptions& options = model_.options();
  const bool is_awaited = std::ranges::any_of(orders, &Order::wanted);
  const std::vector<uint32_t> rows =
      share_rows(pending, {options.step_rows, is_awaited ? options.prompt_rows : options.step_rows,
                           model_.largest_chunk()});

  std::vector<Order> stepping;
  std::vector<Chunk> chunks;
  for (size_t i = 0; i < orders.size(); ++i) {
    Track& track = *orders[i].track;
    const uint32_t end = track.computed_ + rows[i];
    if (rows[i] == 0 || !find_pages(track, track.computed_, end)) continue;
    stepping.push_back(orders[i]);
    chunks.push_back({.tokens = orders[i].tokens.subspan(track.computed_, rows[i]),
                      .first_position = track.computed_,
                      .pages = track.table_.view(),
                      .outputs = end == orders[i].tokens.size() ? 1U : 0U,
                      .long_rope = track.table_.long_rope});
  }
  std::vector<Order> drafting;
  std::span<float> logits = chunks.empty() ? std::span<float>() : model_.forward(chunks);
  for (size_t i = 0; i < chunks.size(); ++i) {
    Track& track = *stepping[i].track;
    track.computed_ += static_cast<uint32_t>(chunks[i].tokens.size());
    pages_.advance(track.table_, stepping[i].tokens.first(track.computed_));
    if (chunks[i].outputs > 0 && pick(stepping[i], logits)) drafting.push_back(stepping[i]);
  }
  return drafting;
}

/// One draft decode step for each sequence.
std::vector<Drafter::Order> Drafter::go_on(std::span<const Order> orders) {
  std::vector<Order> stepping;
  std::vector<Chunk> chunks;
  for (const Order& order : orders) {
    PageTable& table = order.track->table_;
    const auto position = static_cast<uint32_t>(order.tokens.size() + order.draft->size() - 1);
    if (!find_pages(*order.track, position, position + 1)) continue;
    stepping.push_back(order);
    chunks.push_back(
        {.tokens = std::span(*order.draft).last(1),
         .first_position = position,
         .pages = table.view(),
         .outputs = 1,
         .resume_page = order.draft->size() == 1 ? table.state_before_trial : std::nullopt,
         .long_rope = table.long_rope});
  }
  if (chunks.empty()) return {};
  std::span<float> logits = model_.forward(chunks);
  std::erase_if(stepping, [&](const Order& order) { return !pick(order, logits); });
  return stepping;
}

/// Takes a row off `logits` for the order's next token, and says whether it wants another.
bool Drafter::pick(const Order& order, std::span<float>& logits) const {
  const std::span<float> row = logits.first(shared_vocabulary_);
  logits = logits.subspan(model_.config().vocabulary);
  std::optional<Sampler>& sampler = order.track->sampler_;
  if (!sampler) sampler = sampler_for(*order.request, shared_vocabulary_);
  const auto position = static_cast<uint32_t>(order.tokens.size() + order.draft->size());
  order.draft->push_back(sampler->sample(row, position));
  return order.draft->size() < order.wanted;
}

}  // namespace tenon
