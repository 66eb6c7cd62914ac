#include "core/text/grammar/constraint.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>
#include <unordered_map>
#include <utility>

#include "core/support/error.hpp"

namespace tenon::grammar {
namespace {

using Mask = Lexicon::Mask;

void apply(const Mask& mask, std::span<float> logits) {
  constexpr float banned = -std::numeric_limits<float>::infinity();
  for (size_t word = 0; word * 64 < logits.size(); ++word) {
    const std::span part =
        logits.subspan(word * 64, std::min<size_t>(64, logits.size() - word * 64));
    if (word >= mask.size() || mask[word] == 0) {
      std::ranges::fill(part, banned);
      continue;
    }
    for (uint64_t rest = ~mask[word]; rest != 0; rest &= rest - 1) {
      if (const size_t bit = std::countr_zero(rest); bit < part.size()) part[bit] = banned;
    }
  }
}

bool is_empty(const Mask& mask) { return std::ranges::count(mask, 0) == std::ssize(mask); }

std::optional<TokenId> likeliest_banned(const Mask& mask, std::span<const float> logits) {
  std::optional<TokenId> best;
  for (size_t word = 0; word < mask.size(); ++word) {
    for (uint64_t rest = ~mask[word]; rest != 0; rest &= rest - 1) {
      const size_t id = word * 64 + std::countr_zero(rest);
      if (id < logits.size() && (!best || logits[id] > logits[*best])) best = id;
    }
  }
  return best;
}

/// Whether a token with the logit `best` has a probability of 0.9999 or more.
bool is_sure(std::span<const float> logits, float best) {
  constexpr double most_mass = 1 / 0.9999;
  double mass = 0;
  for (size_t id = 0; id < logits.size() && mass <= most_mass; ++id) {
    mass += std::exp(logits[id] - best);
  }
  return mass <= most_mass;
}

/// A matcher, with the token masks of the states that it has been in.
class Follower {
 public:
  Follower(const Lexicon& lexicon, const Grammar& grammar, Rule root, Audience audience)
      : lexicon_(lexicon), matcher_(grammar, root, audience) {}

  bool prepare(Constraint::Deadline deadline) {
    if (masks_.contains(matcher_.start())) return true;
    if (!lexicon_.search(search_, matcher_, deadline)) return false;
    if (masks_.size() == most_kept_masks) masks_.clear();
    masks_.emplace(matcher_.start(), std::exchange(search_, {}).mask);
    return true;
  }

  const Mask& mask() {
    prepare(Constraint::Deadline::max());
    return masks_.at(matcher_.start());
  }

  size_t bytes() const { return matcher_.bytes() + (masks_.size() + 1) * (lexicon_.size() / 8); }

  void trim() {
    auto current = masks_.extract(matcher_.start());
    masks_.clear();
    matcher_.trim();
    if (current) masks_.emplace(matcher_.start(), std::move(current.mapped()));
  }

  bool allows(TokenId token) {
    return !lexicon_.bytes(token).empty() && after(token) != Matcher::dead;
  }

  void accept(TokenId token) {
    if (matcher_.move_to(after(token))) masks_.clear();
  }

 private:
  static constexpr size_t most_kept_masks = 64;

  Matcher::State after(TokenId token) {
    return matcher_.next(matcher_.start(), lexicon_.bytes(token));
  }

  const Lexicon& lexicon_;
  Matcher matcher_;
  std::unordered_map<Matcher::State, Mask> masks_;
  Lexicon::Search search_;
};

class GrammarConstraint final : public Constraint {
 public:
  GrammarConstraint(const Lexicon& lexicon, const Grammar& grammar, Rule root)
      : lexicon_(lexicon), grammar_(grammar), root_(root) {}

  bool prepare(Deadline deadline) override {
    if (!steering_) start();
    return steering_->prepare(deadline) && (is_steered() || accepting_->prepare(deadline));
  }

  void restrict(std::span<float> logits) override {
    if (!steering_) start();
    const Mask& mask = (is_steered() ? steering_ : accepting_)->mask();
    if (is_empty(mask)) {
      fail(ErrorKind::invalid_argument, "the model has no token for what the schema needs next");
    }
    const std::optional<TokenId> spared =
        accepting_ && is_steered() ? sure_unusual_token(mask, logits) : std::nullopt;
    const float logit = spared ? logits[*spared] : 0;
    apply(mask, logits);
    if (spared) logits[*spared] = logit;
  }

  void accept(TokenId token) override {
    if (!steering_) start();
    steering_->accept(token);
    if (accepting_) accepting_->accept(token);
  }

  size_t bytes() const override {
    return (steering_ ? steering_->bytes() : 0) + (accepting_ ? accepting_->bytes() : 0);
  }

  void trim() override {
    if (steering_) steering_->trim();
    if (accepting_) accepting_->trim();
  }

 private:
  /// Once the reply has taken an unusual way, only the accepting matcher can follow it.
  bool is_steered() { return !accepting_ || !is_empty(steering_->mask()); }

  void start() {
    steering_.emplace(lexicon_, grammar_, root_, audience::steering);
    if (grammar_.has_unusual_texts()) {
      accepting_.emplace(lexicon_, grammar_, root_, audience::accepting);
    }
  }

  std::optional<TokenId> sure_unusual_token(const Mask& usual, std::span<const float> logits) {
    const std::span known = logits.first(std::min(logits.size(), lexicon_.size()));
    const std::optional<TokenId> best = likeliest_banned(usual, known);
    return best && is_sure(known, known[*best]) && accepting_->allows(*best) ? best : std::nullopt;
  }

  const Lexicon& lexicon_;
  const Grammar& grammar_;
  Rule root_;
  std::optional<Follower> steering_;  ///< A request gets neither while it waits.
  std::optional<Follower> accepting_;
};

}  // namespace

std::unique_ptr<Constraint> make_constraint(const Lexicon& lexicon, const Grammar& grammar,
                                            Rule root) {
  return std::make_unique<GrammarConstraint>(lexicon, grammar, root);
}

}  // namespace tenon::grammar
