#include "core/text/tokenizer/pre_tokenizer.hpp"

#include "core/support/error.hpp"

namespace tenon {
namespace {

using Behavior = TokenizerSpec::Split::Behavior;

/// Each step is a level of recursion.
constexpr size_t max_steps = 64;

/// Whether two neighbouring stretches, each a match or not, belong to one word.
bool joins(Behavior behavior, bool left_matches, bool right_matches) {
  if (behavior == Behavior::merged_with_previous) return !left_matches && right_matches;
  if (behavior == Behavior::merged_with_next) return left_matches && !right_matches;
  return behavior == Behavior::contiguous && left_matches == right_matches;
}

/// Calls `emit(begin, end)` for each word, some of which may be empty.
void cut(std::string_view text, const Regex& pattern, Behavior behavior, bool invert,
         const auto& emit) {
  size_t word_begin = 0;
  size_t word_end = 0;
  bool last_matched = false;
  const auto end_word = [&] {
    if (behavior != Behavior::removed || !last_matched) emit(word_begin, word_end);
    word_begin = word_end;
  };
  const auto add_stretch = [&](size_t end, bool matches) {
    if (!joins(behavior, last_matched, matches)) end_word();
    word_end = end;
    last_matched = matches;
  };

  Regex::Search search(pattern, text);
  while (const auto match = search.next()) {
    if (match->begin > word_end) add_stretch(match->begin, invert);
    add_stretch(match->end, !invert);
  }
  if (text.size() > word_end) add_stretch(text.size(), invert);
  end_word();
}

std::string mark_spaces(const TokenizerSpec::MarkSpaces& step, std::string_view text, bool first) {
  using enum TokenizerSpec::MarkSpaces::Prefix;
  const bool wants_prefix = step.prefix == every_word || (step.prefix == first_word && first);
  const bool has_prefix = text.starts_with(' ') || text.starts_with(step.mark);
  std::string out = wants_prefix && !has_prefix ? step.mark : "";
  for (const char byte : text) {
    if (byte == ' ') {
      out += step.mark;
    } else {
      out += byte;
    }
  }
  return out;
}

}  // namespace

PreTokenizer::PreTokenizer(std::span<const TokenizerSpec::SplitStep> steps) {
  if (steps.size() > max_steps) {
    fail(ErrorKind::unsupported, "the pre-tokenizer has {} steps, and the limit is {}",
         steps.size(), max_steps);
  }
  for (const auto& step : steps) {
    if (const auto* split = std::get_if<TokenizerSpec::Split>(&step)) {
      steps_.emplace_back(Split{Regex(split->pattern), split->behavior, split->invert});
    } else {
      steps_.emplace_back(std::get<TokenizerSpec::MarkSpaces>(step));
    }
  }
}

void PreTokenizer::run_from(size_t step, std::string_view text, bool first,
                            const WordSink& sink) const {
  if (text.empty()) return;
  if (step == steps_.size()) {
    sink(text);
  } else if (const auto* split = std::get_if<Split>(&steps_[step])) {
    cut(text, split->pattern, split->behavior, split->invert, [&](size_t begin, size_t end) {
      run_from(step + 1, text.substr(begin, end - begin), first && begin == 0, sink);
    });
  } else {
    const auto& marking = std::get<TokenizerSpec::MarkSpaces>(steps_[step]);
    run_from(step + 1, mark_spaces(marking, text, first), first, sink);
  }
}

}  // namespace tenon
