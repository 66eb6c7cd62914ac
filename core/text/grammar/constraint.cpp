#include "core/text/grammar/constraint.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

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

/// Whether all tokens but one with the logit `best` have a probability of `doubt` or less.
bool is_sure(std::span<const float> logits, float best, double doubt) {
  const double most_mass = 1 / (1 - doubt);
  double mass = 0;
  for (size_t id = 0; id < logits.size() && mass <= most_mass; ++id) {
    mass += std::exp(logits[id] - best);
  }
  return mass <= most_mass;
}

/// A model may write a token that only this audience allows if it has no more doubt than this.
struct Leniency {
  Audience audience;
  double doubt;
};

constexpr std::array<Leniency, 3> leniencies{
    {{audience::steering, 1}, {audience::accepting, 1e-4}, {audience::exhaustive, 1e-9}}};

/// A matcher, with the token masks of the states that it has been in.
class Follower {
 public:
  Follower(const Lexicon& lexicon, const Grammar& grammar, Rule root, Leniency leniency)
      : lexicon_(lexicon), matcher_(grammar, root, leniency.audience), doubt_(leniency.doubt) {}

  double doubt() const { return doubt_; }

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
  double doubt_;
  std::unordered_map<Matcher::State, Mask> masks_;
  Lexicon::Search search_;
};

class GrammarConstraint final : public Constraint {
 public:
  GrammarConstraint(const Lexicon& lexicon, const Grammar& grammar, Rule root)
      : lexicon_(lexicon), grammar_(grammar), root_(root) {}

  bool prepare(Deadline deadline) override {
    for (Follower& follower : followers()) {
      if (!follower.prepare(deadline)) return false;
      if (!is_empty(follower.mask())) break;
    }
    return true;
  }

  void restrict(std::span<float> logits) override {
    // Once the reply has taken an unusual way, only a more lenient matcher can follow it.
    const std::span all = followers();
    const auto leader =
        std::ranges::find_if(all, [](Follower& follower) { return !is_empty(follower.mask()); });
    if (leader == all.end()) {
      fail(ErrorKind::invalid_argument, "the model has no token for what the schema needs next");
    }
    const Mask& mask = leader->mask();
    const std::optional<TokenId> spared = sure_unusual_token(mask, logits, {leader + 1, all.end()});
    const float logit = spared ? logits[*spared] : 0;
    apply(mask, logits);
    if (spared) logits[*spared] = logit;
  }

  void accept(TokenId token) override {
    for (Follower& follower : followers()) follower.accept(token);
  }

  size_t bytes() const override {
    size_t sum = 0;
    for (const Follower& follower : followers_) sum += follower.bytes();
    return sum;
  }

  void trim() override {
    for (Follower& follower : followers_) follower.trim();
  }

 private:
  /// The strictest first. A request gets none while it waits.
  std::span<Follower> followers() {
    if (!followers_.empty()) return followers_;
    followers_.reserve(leniencies.size());
    for (const Leniency& leniency : leniencies) {
      if (grammar_.has_texts_for(leniency.audience))
        followers_.emplace_back(lexicon_, grammar_, root_, leniency);
    }
    return followers_;
  }

  std::optional<TokenId> sure_unusual_token(const Mask& usual, std::span<const float> logits,
                                            std::span<Follower> more_lenient) const {
    if (more_lenient.empty()) return std::nullopt;
    const std::span known = logits.first(std::min(logits.size(), lexicon_.size()));
    const std::optional<TokenId> best = likeliest_banned(usual, known);
    for (Follower& follower : more_lenient) {
      if (!best || !is_sure(known, known[*best], follower.doubt())) break;
      if (follower.allows(*best)) return best;
    }
    return std::nullopt;
  }

  const Lexicon& lexicon_;
  const Grammar& grammar_;
  Rule root_;
  std::vector<Follower> followers_;
};

}  // namespace

std::unique_ptr<Constraint> make_constraint(const Lexicon& lexicon, const Grammar& grammar,
                                            Rule root) {
  return std::make_unique<GrammarConstraint>(lexicon, grammar, root);
}

}  // namespace tenon::grammar
