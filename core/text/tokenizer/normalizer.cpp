#include "core/text/tokenizer/normalizer.hpp"

#include <algorithm>

#include "core/support/error.hpp"
#include "core/support/utf8.hpp"
#include "core/text/tokenizer/unicode.hpp"

namespace tenon {
namespace {

constexpr size_t max_normalizer_steps = 64;

/// NFKC alone can make a character 11 times as long.
constexpr size_t max_growth = 32;

/// Appends `after`, a rewriting of `before`. The bytes that it left alone at either end keep their
/// flags, and those between are plain if any that they replace was.
void append_rewritten(MarkedText& out, MarkedView before, std::string_view after) {
  const std::string_view old = before.text;
  const size_t shorter = std::min(old.size(), after.size());
  size_t head = 0;
  while (head < shorter && old[head] == after[head]) ++head;
  size_t tail = 0;
  while (head + tail < shorter && old.rbegin()[tail] == after.rbegin()[tail]) ++tail;

  const MarkedView changed = before.slice(head, old.size() - tail);
  out.append(before.slice(0, head));
  out.append(after.substr(head, after.size() - head - tail),
             (changed.text.empty() ? before : changed).has_plain());
  out.append(before.slice(old.size() - tail, old.size()));
}

void check_growth(const MarkedText& text, size_t most_bytes) {
  if (text.text.size() <= most_bytes) return;
  fail(ErrorKind::invalid_file, "the tokenizer's normalizer makes a text over {} times as long",
       max_growth);
}

bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

}  // namespace

Normalizer::Normalizer(std::span<const TokenizerSpec::NormalizeStep> steps) {
  if (steps.size() > max_normalizer_steps) {
    fail(ErrorKind::invalid_file, "the normalizer has {} steps, and the limit is {}", steps.size(),
         max_normalizer_steps);
  }
  for (const auto& step : steps) {
    steps_.push_back(std::visit([](const auto& kind) { return compile(kind); }, step));
  }
}

Normalizer::Step Normalizer::compile(const TokenizerSpec::Replace& step) {
  return Replace{Regex(step.pattern), step.replacement};
}

MarkedText Normalizer::apply(MarkedView input) const {
  MarkedText result;
  result.append(input);
  const size_t most_bytes = max_growth * (input.text.size() + 8);
  const auto run_step = [&]<class Kind>(const Kind& kind) {
    if constexpr (std::is_same_v<Kind, Replace>) {
      return run(kind, result.view(), most_bytes);
    } else {
      return run(kind, result.view());
    }
  };
  for (const Step& step : steps_) {
    if (result.text.empty()) break;
    result = std::visit(run_step, step);
    check_growth(result, most_bytes);
  }
  return result;
}

/// ASCII is normal in every form and combines with nothing before it. So only the runs of other
/// characters need work, each with the character before it.
MarkedText Normalizer::run(TokenizerSpec::UnicodeForm form, MarkedView input) {
  const std::string_view text = input.text;
  MarkedText out;
  size_t done = 0;
  for (auto run = std::ranges::find_if_not(text, is_ascii); run != text.end();) {
    const size_t begin = run - text.begin() - (run == text.begin() ? 0 : 1);
    run = std::find_if(run, text.end(), is_ascii);
    const MarkedView part = input.slice(begin, run - text.begin());
    out.append(input.slice(done, begin));
    append_rewritten(out, part, unicode::normalize(part.text, form));
    done = run - text.begin();
    run = std::find_if_not(run, text.end(), is_ascii);
  }
  out.append(input.slice(done, text.size()));
  return out;
}

MarkedText Normalizer::run(TokenizerSpec::Lowercase /*step*/, MarkedView input) {
  MarkedText out;
  for (size_t begin = 0; begin < input.text.size();) {
    const size_t end = begin + utf8::character_size(input.text[begin]);
    const MarkedView character = input.slice(begin, end);
    out.append(unicode::lowercase(character.text), character.has_plain());
    begin = end;
  }
  return out;
}

MarkedText Normalizer::run(TokenizerSpec::Strip step, MarkedView input) {
  const size_t begin = step.left ? unicode::leading_space(input.text) : 0;
  const size_t cut = step.right ? unicode::trailing_space(input.text.substr(begin)) : 0;
  MarkedText out;
  out.append(input.slice(begin, input.text.size() - cut));
  return out;
}

MarkedText Normalizer::run(const TokenizerSpec::Prepend& step, MarkedView input) {
  MarkedText out;
  out.append(step.text, false);
  out.append(input);
  return out;
}

/// As Hugging Face's tokenizers apply it, which differs from SentencePiece's longest match: a short
/// grapheme is replaced whole if the map has its start, and any other goes by characters.
MarkedText Normalizer::run(const CharacterMap& map, MarkedView input) {
  constexpr size_t longest_whole_grapheme = 5;
  MarkedText out;
  const auto replaces = [&](MarkedView part) {
    const std::optional<std::string_view> replacement = map.find(part.text);
    if (replacement) out.append(*replacement, part.has_plain());
    return replacement.has_value();
  };
  for (size_t begin = 0, end = 0; begin < input.text.size(); begin = end) {
    end = begin + unicode::grapheme_size(input.text.substr(begin));
    if (end - begin <= longest_whole_grapheme && replaces(input.slice(begin, end))) continue;
    while (begin < end) {
      const MarkedView one = input.slice(begin, begin + utf8::character_size(input.text[begin]));
      if (!replaces(one)) out.append(one);
      begin += one.text.size();
    }
  }
  return out;
}

MarkedText Normalizer::run(const Replace& step, MarkedView input, size_t most_bytes) {
  MarkedText out;
  size_t done = 0;
  Regex::Search search(step.pattern, input.text);
  while (const auto match = search.next()) {
    out.append(input.slice(done, match->begin));
    out.append(step.replacement, input.slice(match->begin, match->end).has_plain());
    check_growth(out, most_bytes);
    done = match->end;
  }
  out.append(input.slice(done, input.text.size()));
  return out;
}

}  // namespace tenon
