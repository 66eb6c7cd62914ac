#include "core/text/grammar/parser.hpp"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <tuple>
#include <unordered_map>
#include <utility>

namespace tenon::grammar {
namespace {

using Kind = Grammar::Kind;

}  // namespace

Parser::Parser(const Grammar& grammar, Rule root)
    : grammar_(grammar), stacks_(grammar, audience::parser) {
  if (const auto stack = stacks_.start(root)) threads_.push_back({*stack});
}

std::vector<Parser::Step> Parser::expand() {
  trails_.assign(1, {});
  std::vector<Step> steps;
  steps.reserve(threads_.size());
  for (uint32_t i = 0; i < threads_.size(); ++i) {
    steps.push_back({threads_[i].stack, threads_[i].cost, i, 0});
  }
  return expand(steps);
}

/// Goes depth first, so that the result is in the order of preference too. Each of its stacks
/// awaits a byte, or is empty.
std::vector<Parser::Step> Parser::expand(const std::vector<Step>& steps) {
  std::vector<Step> work(steps.rbegin(), steps.rend());
  std::unordered_map<Stack, Cost> cheapest;
  std::vector<Step> ready;
  std::vector<Step> after_cuts;
  bool is_hard_cut = false;
  std::optional<Step> committed;
  std::vector<Stack> next;
  while (!work.empty()) {
    Step step = work.back();
    work.pop_back();
    const auto [known, is_new] = cheapest.try_emplace(step.stack, step.cost);
    if (!is_new && known->second <= step.cost) continue;
    known->second = step.cost;
    if (step.stack == Stacks::empty || stacks_.awaits_byte(step.stack)) {
      ready.push_back(step);
      continue;
    }
    const Grammar::Node& node = stacks_.top(step.stack);
    if (node.kind == Kind::mark) {
      trails_.push_back({stacks_.rule(step.stack), step.trail});
      step.trail = trails_.size() - 1;
    } else if (node.kind == Kind::score) {
      const Cost more = grammar_.cost(node, {text_, settled_, threads_[step.thread].marks});
      std::ranges::transform(step.cost, more, step.cost.begin(), std::plus());
    } else if (node.kind == Kind::commit && !stacks_.lacks_member(step.stack) &&
               (!committed || step.cost < committed->cost)) {
      committed = step;
    }
    is_hard_cut |= stacks_.rule(step.stack) == Grammar::hard_cut;
    next.clear();
    stacks_.expand(step.stack, next);
    for (const Stack stack : next | std::views::reverse) {
      step.stack = stack;
      (node.kind == Kind::cut ? after_cuts : work).push_back(step);
    }
  }
  if (!after_cuts.empty()) {
    const auto survives = [&](const Step& step) {
      return stacks_.survives_cut(step.stack, is_hard_cut);
    };
    std::ranges::copy_if(steps, std::back_inserter(after_cuts), survives);
    return expand(after_cuts);
  }
  std::erase_if(ready, [&](const Step& step) { return cheapest[step.stack] < step.cost; });
  if (committed) drop_rivals(*committed, ready);
  return ready;
}

void Parser::drop_rivals(const Step& committed, std::vector<Step>& ready) const {
  const auto is_cheaper = [&](const Step& step) { return step.cost < committed.cost; };
  if (std::ranges::any_of(ready, is_cheaper)) return;
  std::erase_if(ready, [&](const Step& step) {
    return step.cost > committed.cost &&
           threads_[step.thread].marks != threads_[committed.thread].marks &&
           (step.cost.back() > 0 || !stacks_.is_shielded(threads_[step.thread].stack));
  });
}

/// Keeps the cheapest.
void Parser::prune(std::vector<Step>& steps) {
  if (steps.size() <= Stacks::beam_width) return;
  std::vector<Step> sorted = steps;
  std::ranges::sort(sorted, {}, [](const Step& step) { return std::tie(step.cost, step.thread); });
  std::vector<Stack> ranked(sorted.size());
  std::ranges::transform(sorted, ranked.begin(), &Step::stack);
  const std::unordered_set<Stack> dropped = stacks_.outside_beam(ranked);
  std::erase_if(steps, [&](const Step& step) { return dropped.contains(step.stack); });
}

std::vector<Mark> Parser::marks_of(const Step& step) {
  std::vector<Mark> marks = threads_[step.thread].marks;
  const size_t old = marks.size();
  stacks_.spend(old / 16);
  for (uint32_t at = step.trail; at != 0; at = trails_[at].previous) {
    const Rule rule = trails_[at].mark;
    marks.push_back(
        {rule, static_cast<uint32_t>(text_.size()), static_cast<uint8_t>(grammar_[rule].value)});
  }
  std::reverse(marks.begin() + old, marks.end());
  return marks;
}

bool Parser::read(char byte) {
  std::vector<Step> steps;
  for (const Step& step : expand()) {
    if (step.stack == Stacks::empty) continue;
    if (const auto moved = stacks_.read(step.stack, static_cast<uint8_t>(byte))) {
      steps.push_back({*moved, step.cost, step.thread, step.trail});
    }
  }
  if (steps.empty()) return false;
  prune(steps);
  std::vector<Thread> threads;
  threads.reserve(steps.size());
  for (const Step& step : steps) threads.push_back({step.stack, step.cost, marks_of(step)});
  threads_ = std::move(threads);
  text_ += byte;
  settle();
  return true;
}

void Parser::settle() {
  const std::vector<Mark>& first = threads_.front().marks;
  auto end = first.end();
  for (const Thread& thread : threads_ | std::views::drop(1)) {
    end = std::mismatch(first.begin(), end, thread.marks.begin(), thread.marks.end()).first;
  }
  const auto shared = end - first.begin();
  settled_.insert(settled_.end(), first.begin(), end);
  for (Thread& thread : threads_) {
    thread.marks.erase(thread.marks.begin(), thread.marks.begin() + shared);
  }
}

void Parser::start_token() {
  stacks_.start_token();
  if (!stacks_.is_crowded()) return;
  std::vector<Stack> kept(threads_.size());
  std::ranges::transform(threads_, kept.begin(), &Thread::stack);
  stacks_.keep_only(kept);
  for (size_t i = 0; i < kept.size(); ++i) threads_[i].stack = kept[i];
}

bool Parser::finish() {
  const std::vector<Step> ready = expand();
  if (ready.empty()) return false;
  const Step best = std::ranges::min(ready, {}, [&](const Step& step) {
    return std::tuple(step.stack != Stacks::empty, step.cost, threads_[step.thread].marks.size(),
                      step.trail != 0);
  });
  threads_ = {{best.stack, best.cost, marks_of(best)}};
  settle();
  return best.stack == Stacks::empty;
}

Reading Parser::settled() const {
  size_t end = text_.size();
  for (const Thread& thread : threads_) {
    if (!thread.marks.empty()) end = std::min<size_t>(end, thread.marks.front().position);
  }
  return {std::string_view(text_).substr(0, end), settled_};
}

}  // namespace tenon::grammar
