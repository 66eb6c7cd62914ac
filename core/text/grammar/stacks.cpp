#include "core/text/grammar/stacks.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/support/error.hpp"

namespace tenon::grammar {
namespace {

using Kind = Grammar::Kind;

constexpr size_t most_kept_frames = size_t{1} << 18;
constexpr size_t most_garbage_frames = 1024;
constexpr size_t most_work = 30'000'000;
constexpr size_t work_of_frame = 16;
constexpr uint64_t mixer = 0x9E3779B97F4A7C15;

}  // namespace

/// The progress of a `members` node. Its lowest bit says whether anything has been written. Above
/// it is the index of the next member, or if they may come in any order, a bit for each that has
/// come. The bits that do not fit are the progress of empty rules right below that frame.
class Stacks::MemberProgress {
 public:
  MemberProgress(const Stacks& stacks, const Frame& frame)
      : node_((*stacks.grammar_)[frame.rule]),
        rule_(frame.rule),
        below_(frame.below),
        done_(frame.progress >> 1),
        more_(node_.in_order ? 0 : node_.required.size() / word_bits) {
    for (size_t i = frame.progress != 0 ? more_.size() : 0; i-- > 0;) {
      more_[i] = stacks.frames_[below_].progress;
      below_ = stacks.frames_[below_].below;
    }
  }

  Stack below() const { return below_; }
  uint32_t count() const { return node_.in_order ? 0 : std::popcount(done_); }

  bool is_due(size_t member) const {
    if (node_.in_order) return member >= done_;
    const size_t bit = member + 1;
    return ((bit < word_bits ? done_ << 1 : more_[bit / word_bits - 1]) >> bit % word_bits & 1) ==
           0;
  }

  bool lacks_required() const {
    for (size_t i = node_.in_order ? done_ : 0; i < node_.required.size(); ++i) {
      if (node_.required[i] && is_due(i)) return true;
    }
    return false;
  }

  /// The stack once `member` has been read, or without one, an extra.
  Stack after(Stacks& stacks, std::optional<size_t> member) const {
    if (node_.in_order)
      return stacks.push(rule_, below_, (member ? *member + 1 : node_.required.size()) << 1 | 1);
    const size_t bit = member ? *member + 1 : 0;
    const auto added = [&](size_t word) {
      return word == bit / word_bits ? uint64_t{1} << bit % word_bits : 0;
    };
    Stack stack = below_;
    for (size_t i = 0; i < more_.size(); ++i)
      stack = stacks.push(Grammar::nothing, stack, more_[i] | added(i + 1));
    return stacks.push(rule_, stack, done_ << 1 | added(0) | 1);
  }

 private:
  static constexpr size_t word_bits = 64;

  const Grammar::Node& node_;
  Rule rule_;
  Stack below_;
  uint64_t done_;
  std::vector<uint64_t> more_;
};

size_t Stacks::FrameHash::operator()(const Frame& frame) const {
  return ((uint64_t{frame.rule} << 32 | frame.below) * mixer + frame.progress) * mixer >> 16;
}

void Stacks::spend(size_t work) {
  work_ += work;
  if (work_ <= most_work) return;
  fail(ErrorKind::invalid_argument,
       "the schema has too many ways to read this reply; simplify its patterns or its anyOf");
}

Stack Stacks::push(Rule rule, Stack below, uint64_t progress) {
  spend(work_of_frame);
  const Frame frame{rule, below, progress};
  const auto [found, is_new] = numbers_.try_emplace(frame, static_cast<Stack>(frames_.size()));
  if (is_new) frames_.push_back(frame);
  return found->second;
}

std::optional<Stack> Stacks::start(Rule rule) {
  return grammar_->is_live(rule, audience_) ? std::optional(push(rule, empty)) : std::nullopt;
}

bool Stacks::awaits_byte(Stack stack) const {
  return top(stack).kind == Kind::bytes || top(stack).kind == Kind::literal;
}

std::optional<Stack> Stacks::read(Stack stack, uint8_t byte) {
  const Frame frame = frames_[stack];
  const Grammar::Node& node = top(stack);
  if (node.kind == Kind::bytes) return node.bytes[byte] ? std::optional(frame.below) : std::nullopt;
  if (static_cast<uint8_t>(node.text[frame.progress]) != byte) return std::nullopt;
  const bool is_last = frame.progress + 1 == node.text.size();
  return is_last ? frame.below : push(frame.rule, frame.below, frame.progress + 1);
}

void Stacks::enter(Rule rule, Stack below, std::vector<Stack>& next) {
  if (grammar_->is_live(rule, audience_)) next.push_back(push(rule, below));
}

void Stacks::expand(Stack stack, std::vector<Stack>& next) {
  const Frame frame = frames_[stack];
  const Grammar::Node& node = top(stack);
  if (node.kind == Kind::repeat) {
    expand_repeat(frame, next);
  } else if (node.kind == Kind::members) {
    expand_members(frame, next);
  } else if (node.kind == Kind::choice) {
    for (const Rule option : node.children) enter(option, frame.below, next);
  } else if (node.kind == Kind::sequence && !node.children.empty()) {
    expand_sequence(frame, next);
  } else if (node.kind != Kind::ban) {
    next.push_back(frame.below);
  }
}

/// The last part takes the sequence's place, so that a loop by recursion needs no depth, and
/// sequences that end alike have one stack.
void Stacks::expand_sequence(const Frame& frame, std::vector<Stack>& next) {
  const std::vector<Rule>& parts = (*grammar_)[frame.rule].children;
  const Stack rest = frame.progress + 2 == parts.size()
                         ? push(parts.back(), frame.below)
                         : push(frame.rule, frame.below, frame.progress + 1);
  enter(parts[frame.progress], rest, next);
}

void Stacks::expand_repeat(const Frame& frame, std::vector<Stack>& next) {
  const Grammar::Node& node = (*grammar_)[frame.rule];
  const auto [min, max] = node.counts;
  const auto count = static_cast<uint32_t>(frame.progress);
  if (count >= min) next.push_back(frame.below);
  if (count == max) return;
  const uint32_t after = max == unbounded ? std::min(count + 1, min) : count + 1;
  enter(node.children.front(), push(frame.rule, frame.below, after), next);
}

void Stacks::expand_members(const Frame& frame, std::vector<Stack>& next) {
  const Grammar::Node& node = (*grammar_)[frame.rule];
  const MemberProgress done(*this, frame);
  const auto offer = [&](Rule rule, std::optional<size_t> index) {
    if (!grammar_->is_live(rule, audience_) || done.count() == node.counts.max) return;
    const Stack member = push(rule, done.after(*this, index));
    enter(frame.progress != 0 ? node.children[Grammar::separator_child] : Grammar::nothing, member,
          next);
  };
  if (!done.lacks_required() && done.count() >= node.counts.min) next.push_back(done.below());
  for (size_t i = 0; i < node.required.size(); ++i) {
    if (!done.is_due(i)) continue;
    offer(node.children[Grammar::first_member_child + i], i);
    if (node.in_order && node.required[i]) return;
  }
  offer(node.children[Grammar::extra_child], std::nullopt);
}

bool Stacks::is_inside(Stack stack, Rule end) const {
  while (stack != empty && rule(stack) != end) stack = frames_[stack].below;
  return stack != empty;
}

bool Stacks::survives_cut(Stack stack, bool is_hard) const {
  const bool has_last_resorts = (audience_ & (audience::exhaustive | audience::parser)) != 0;
  return (!is_hard && is_shielded(stack)) ||
         (has_last_resorts && is_inside(stack, Grammar::persistence_end));
}

bool Stacks::lacks_member(Stack stack) const {
  while (stack != empty && top(stack).kind != Kind::members) stack = frames_[stack].below;
  return stack != empty && MemberProgress(*this, frames_[stack]).lacks_required();
}

bool Stacks::holds_member_bits(Stack stack) const {
  return !top(stack).in_order || rule(stack) == Grammar::nothing;
}

size_t Stacks::count_members(Stack stack) const {
  size_t count = 0;
  for (; stack != empty; stack = frames_[stack].below) {
    if (holds_member_bits(stack)) count += std::popcount(progress(stack));
  }
  return count;
}

std::unordered_set<Stack> Stacks::outside_beam(std::span<const Stack> best_first) {
  std::unordered_set<Stack> outside;
  std::unordered_map<uint64_t, std::vector<Stack>> beams;  // By a hash of all else in a stack.
  for (const Stack stack : best_first) {
    uint64_t hash = 0;
    for (Stack at = stack; at != empty; at = frames_[at].below) {
      spend(1);
      hash = std::rotl((hash + rule(at)) * mixer, 32);
      if (!holds_member_bits(at)) hash = (hash + progress(at)) * mixer;
    }
    std::vector<Stack>& beam = beams[hash];
    if (std::ranges::count(beam, stack) > 0) continue;
    beam.size() < beam_width ? beam.push_back(stack) : void(outside.insert(stack));
  }
  return outside;
}

size_t Stacks::bytes() const {
  constexpr size_t hash_entry_bytes = 64;
  return frames_.capacity() * sizeof(Frame) + numbers_.size() * hash_entry_bytes;
}

/// A matcher's old stacks belong to states that it may meet again. A parser's are garbage.
bool Stacks::is_crowded() const {
  return frames_.size() >
         2 * kept_ + (audience_ == audience::parser ? most_garbage_frames : most_kept_frames);
}

void Stacks::keep_only(std::span<Stack> kept) {
  // A frame always comes after the one below it.
  const std::vector<Frame> old = std::exchange(frames_, std::vector<Frame>(1));
  numbers_ = decltype(numbers_)();
  std::vector<bool> is_used(old.size());
  for (const Stack stack : kept) is_used[stack] = true;
  for (size_t stack = old.size() - 1; stack > 0; --stack) {
    if (is_used[stack]) is_used[old[stack].below] = true;
  }
  std::vector<Stack> moved(old.size(), empty);
  for (size_t stack = 1; stack < old.size(); ++stack) {
    const Frame& frame = old[stack];
    if (is_used[stack]) moved[stack] = push(frame.rule, moved[frame.below], frame.progress);
  }
  for (Stack& stack : kept) stack = moved[stack];
  kept_ = frames_.size();
}

}  // namespace tenon::grammar
