#include "core/text/grammar/grammar.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/support/error.hpp"

namespace tenon::grammar {
namespace {

/// Whether a node's having a match can turn on that child's.
bool depends_on(const Grammar::Node& node, size_t child) {
  if (node.kind == Grammar::Kind::repeat) return node.counts.min > 0;
  if (node.kind != Grammar::Kind::members) return true;
  return child >= Grammar::first_member_child && node.required[child - Grammar::first_member_child];
}

}  // namespace

const Mark& Reading::mark(size_t index) const {
  return index < settled.size() ? settled[index] : own[index - settled.size()];
}

std::string_view Reading::text_after(size_t index) const {
  const size_t end = index + 1 < mark_count() ? mark(index + 1).position : text.size();
  return text.substr(0, end).substr(mark(index).position);
}

Grammar::Grammar(Reservation memory)
    : nodes_{{Kind::sequence}, {Kind::choice}, {Kind::cut},      {Kind::ban},
             {Kind::commit},   {Kind::cut},    {Kind::sequence}, {Kind::sequence}},
      memory_(std::move(memory)) {}

Rule Grammar::add(Node node) {
  if (nodes_.size() == max_rules) {
    fail(ErrorKind::invalid_argument, "the schemas are too large: they need over {} rules",
         max_rules);
  }
  spend(4 * (node.text.size() + node.children.size()));
  // The list of nodes may be half empty, and `finish` lists each child's parents.
  bytes_ += 2 * sizeof(Node) + node.text.size() + 2 * node.children.size() * sizeof(Rule);
  if (bytes_ > memory_.bytes()) memory_.resize(bytes_ + bytes_ / 4, "the schema's grammar");
  nodes_.push_back(std::move(node));
  return static_cast<Rule>(nodes_.size() - 1);
}

Rule Grammar::bytes(const ByteSet& set) {
  return set.none() ? never : add({.kind = Kind::bytes, .bytes = set});
}

Rule Grammar::range(uint8_t first, uint8_t last) {
  ByteSet set;
  for (size_t byte = first; byte <= last; ++byte) set.set(byte);
  return bytes(set);
}

Rule Grammar::literal(std::string_view text) {
  return text.empty() ? nothing : add({.kind = Kind::literal, .text = std::string(text)});
}

Rule Grammar::sequence(std::vector<Rule> parts) {
  std::erase(parts, nothing);
  if (std::ranges::count(parts, never) > 0) return never;
  if (parts.size() < 2) return parts.empty() ? nothing : parts.front();
  return add({Kind::sequence, std::move(parts)});
}

Rule Grammar::choice(std::vector<Rule> options) {
  std::erase(options, never);
  if (options.size() < 2) return options.empty() ? never : options.front();
  return add({Kind::choice, std::move(options)});
}

Rule Grammar::repeat(Rule rule, Counts counts, bool takes_plain) {
  if (counts.min > counts.max) return never;
  if (counts.max == 0) return nothing;
  return add(
      {.kind = Kind::repeat, .children = {rule}, .counts = counts, .takes_plain = takes_plain});
}

Rule Grammar::members(std::vector<Member> list, Rule separator, Rule extra, bool in_order) {
  if (!in_order && list.size() > max_unordered_members) {
    std::vector<Rule> untracked;
    for (const Member& member : list) {
      if (!member.is_required) untracked.push_back(member.rule);
    }
    untracked.push_back(extra);
    extra = choice(std::move(untracked));
    std::erase_if(list, std::not_fn(&Member::is_required));
  }
  Node node{.kind = Kind::members, .children = {separator, extra}, .in_order = in_order};
  for (const Member& member : list) {
    node.children.push_back(member.rule);
    node.required.push_back(member.is_required);
  }
  return add(std::move(node));
}

Rule Grammar::subset(const std::vector<Rule>& list, Rule separator, Counts counts) {
  if (counts.min > std::min<size_t>(list.size(), counts.max)) return never;
  Node node{.kind = Kind::members,
            .children = {separator, never},
            .counts = counts,
            .required = std::vector<bool>(list.size()),
            .in_order = false};
  node.children.insert(node.children.end(), list.begin(), list.end());
  return add(std::move(node));
}

Rule Grammar::gate(Audience open_to) {
  if ((open_to & audience::accepting) != 0) open_to |= audience::exhaustive;
  strictest_audiences_ |= 1 << std::countr_zero(open_to);
  Rule& known = gates_.at(open_to);
  if (known == nothing) known = add({.kind = Kind::gate, .value = open_to});
  return known;
}

Rule Grammar::mark(uint8_t label, std::string_view text) {
  const auto [found, is_new] = marks_.try_emplace({label, std::string(text)});
  if (is_new) found->second = add({.kind = Kind::mark, .text = std::string(text), .value = label});
  return found->second;
}

Rule Grammar::score(Scorer scorer) {
  scorers_.push_back(std::move(scorer));
  return add({.kind = Kind::score, .value = static_cast<uint32_t>(scorers_.size() - 1)});
}

Rule Grammar::score(const Cost& cost) {
  return score([cost](const Reading& /*reading*/) { return cost; });
}

Rule Grammar::unusual(Rule rule) {
  return rule == never ? never : sequence({gate(audience::accepting | audience::parser), rule});
}

Rule Grammar::last_resort(Rule rule) {
  return rule == never ? never : sequence({gate(audience::exhaustive | audience::parser), rule});
}

Rule Grammar::persistent(Rule rule) {
  strictest_audiences_ |= audience::exhaustive;
  return sequence({rule, persistence_end});
}

Rule Grammar::soft_cut() {
  return choice({sequence({gate(audience::steering), cut}), unusual(nothing)});
}

void Grammar::finish() {
  std::vector<std::vector<Rule>> waiters(nodes_.size());
  std::vector<size_t> needs(nodes_.size());
  for (Rule rule = 0; rule < nodes_.size(); ++rule) {
    const Node& node = nodes_[rule];
    for (size_t i = 0; i < node.children.size(); ++i) {
      if (!depends_on(node, i)) continue;
      waiters[node.children[i]].push_back(rule);
      ++needs[rule];
    }
    if (node.kind == Kind::choice) needs[rule] = 1;  // Any one option will do.
  }
  for (const Audience one :
       {audience::steering, audience::accepting, audience::exhaustive, audience::parser}) {
    std::vector<size_t> awaited = needs;
    std::vector<Rule> live;
    for (Rule rule = 0; rule < nodes_.size(); ++rule) {
      const bool is_shut = nodes_[rule].kind == Kind::gate && (nodes_[rule].value & one) == 0;
      if (awaited[rule] == 0 && !is_shut) live.push_back(rule);
    }
    while (!live.empty()) {
      const Rule rule = live.back();
      live.pop_back();
      nodes_[rule].live_for |= one;
      for (const Rule waiter : waiters[rule]) {
        if (awaited[waiter] == 0) continue;
        if (--awaited[waiter] == 0) live.push_back(waiter);
      }
    }
  }
}

void Grammar::spend(size_t work) {
  constexpr size_t most_work = 100'000'000;
  work_ += work;
  if (work_ > most_work) {
    fail(ErrorKind::invalid_argument,
         "the schemas are too complex: compiling them takes over {} steps", most_work);
  }
}

ByteSet byte_set(std::string_view bytes) {
  ByteSet set;
  for (const char byte : bytes) set.set(static_cast<uint8_t>(byte));
  return set;
}

}  // namespace tenon::grammar
