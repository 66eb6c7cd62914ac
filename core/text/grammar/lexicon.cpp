#include "core/text/grammar/lexicon.hpp"

#include <algorithm>
#include <utility>

#include "core/support/utf8.hpp"

namespace tenon::grammar {
namespace {

/// Of the matcher, between two looks at the clock: about 0.1 ms.
constexpr size_t work_between_looks = 10'000;

void set(Lexicon::Mask& mask, size_t id) { mask[id / 64] |= uint64_t{1} << id % 64; }

}  // namespace

Lexicon::Lexicon(std::vector<std::string> tokens) : tokens_(std::move(tokens)) {
  plain_.fill(Mask((tokens_.size() + 63) / 64));
  for (size_t id = 0; id < tokens_.size(); ++id) {
    if (tokens_[id].empty()) continue;
    sorted_.push_back(static_cast<TokenId>(id));
    longest_ = std::max(longest_, tokens_[id].size());
    for (size_t room = plain_length(tokens_[id]); room <= longest_plain; ++room) {
      set(plain_[room], id);
    }
  }
  std::ranges::sort(sorted_, {}, [&](TokenId id) { return bytes(id); });
  build_trie();
}

uint8_t Lexicon::plain_length(std::string_view token) {
  const auto is_mark = [](char byte) {
    return static_cast<uint8_t>(byte) < ' ' || marks.find(byte) != std::string_view::npos;
  };
  if (std::ranges::any_of(token, is_mark) || !utf8::is_valid(token)) return not_plain;
  const size_t characters = utf8::count_characters(token);
  return static_cast<uint8_t>(std::min<size_t>(characters, not_plain));
}

void Lexicon::build_trie() {
  std::vector<size_t> path;
  const auto leave_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) {
      nodes_[path.back()].skip = static_cast<uint32_t>(nodes_.size());
    }
  };
  std::string_view previous;
  for (uint32_t index = 0; index < sorted_.size(); ++index) {
    const std::string_view token = bytes(sorted_[index]);
    leave_to(std::ranges::mismatch(token, previous).in1 - token.begin());
    for (auto depth = static_cast<uint32_t>(path.size()); depth < token.size(); ++depth) {
      path.push_back(nodes_.size());
      nodes_.push_back({depth, 0, index, static_cast<uint8_t>(token[depth]), 0});
    }
    const uint8_t length = plain_length(token);
    for (const size_t node : path) nodes_[node].length = std::max(nodes_[node].length, length);
    previous = token;
  }
  leave_to(0);
  nodes_.push_back({.first = static_cast<uint32_t>(sorted_.size())});
}

bool Lexicon::search(Search& search, Matcher& matcher,
                     std::chrono::steady_clock::time_point deadline) const {
  auto& [mask, index] = search;
  const uint32_t room = std::min<uint32_t>(matcher.plain_room(matcher.start()), longest_plain);
  if (mask.empty()) mask = plain_[room];
  std::vector<Matcher::State> states(longest_ + 1, matcher.start());
  for (size_t depth = 0; depth < nodes_[index].depth; ++depth) {
    states[depth + 1] = matcher.next(states[depth], bytes(sorted_[nodes_[index].first])[depth]);
  }

  for (size_t next_look = matcher.work() + work_between_looks; index + 1 < nodes_.size();) {
    const Node& node = nodes_[index];
    const Matcher::State next =
        node.length > room ? matcher.next(states[node.depth], node.byte) : Matcher::dead;
    if (next == Matcher::dead) {
      index = node.skip;
    } else {
      states[node.depth + 1] = next;
      ++index;
      for (uint32_t at = node.first; at < nodes_[index].first; ++at) set(mask, sorted_[at]);
    }
    // Visits to known states are not counted: a whole trie of them takes about a millisecond.
    if (matcher.work() < next_look) continue;
    if (std::chrono::steady_clock::now() >= deadline) return false;
    next_look = matcher.work() + work_between_looks;
  }
  return true;
}

}  // namespace tenon::grammar
