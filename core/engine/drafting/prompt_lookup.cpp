#include "core/engine/drafting/prompt_lookup.hpp"

#include <new>
#include <unordered_map>

#include "core/engine/drafting/ngram_matcher.hpp"

namespace tenon {
namespace {

class PromptLookupProposer final : public Proposer {
 public:
  void propose(std::span<Draft> drafts, DraftBudget& budget) override {
    for (Draft& draft : drafts) {
      const uint32_t room = budget.room_for(draft);
      if (room == 0 || !draft.tokens.empty()) continue;
      try {
        NgramMatcher& matcher = matcher_for(*draft.sequence);
        matcher.follow(draft.sequence->tokens());
        draft.tokens = matcher.guess(draft.sequence->tokens(), room, budget.least_chance);
      } catch (const std::bad_alloc&) {
        states_.erase(draft.sequence);
      }
      draft.proposer = this;
      budget.rows -= static_cast<uint32_t>(draft.tokens.size());
    }
  }

  void release(const Sequence& sequence) override {
    if (sequence.is_finished()) states_.erase(&sequence);
  }

 private:
  struct State {
    std::shared_ptr<const BigramIndex> prompt_index;
    NgramMatcher matcher;
  };

  NgramMatcher& matcher_for(const Sequence& sequence) {
    auto found = states_.find(&sequence);
    if (found == states_.end()) {
      const std::shared_ptr<const BigramIndex> index = index_of(sequence.prompt());
      found = states_.emplace(&sequence, State{index, NgramMatcher(index)}).first;
    }
    return found->second.matcher;
  }

  /// The replies to one prompt index it once.
  std::shared_ptr<const BigramIndex> index_of(std::span<const TokenId> prompt) const {
    for (const auto& [sibling, state] : states_) {
      if (std::ranges::equal(sibling->prompt(), prompt)) return state.prompt_index;
    }
    auto index = std::make_shared<BigramIndex>();
    index->extend(prompt);
    return index;
  }

  std::unordered_map<const Sequence*, State> states_;
};

}  // namespace

std::unique_ptr<Proposer> make_prompt_lookup_proposer() {
  return std::make_unique<PromptLookupProposer>();
}

}  // namespace tenon
