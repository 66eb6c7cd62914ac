#include "core/text/tokenizer/normalizer.hpp"

#include <algorithm>

#include "core/text/tokenizer/unicode.hpp"

namespace tenon {
namespace {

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

bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

}  // namespace

Normalizer::Normalizer(std::span<const TokenizerSpec::NormalizeStep> steps) {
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
  for (const Step& step : steps_) {
    if (result.text.empty()) break;
    result = std::visit([&](const auto& kind) { return run(kind, result.view()); }, step);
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
    const size_t end = begin + unicode::character_size(input.text[begin]);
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

MarkedText Normalizer::run(const Replace& step, MarkedView input) {
  MarkedText out;
  size_t done = 0;
  Regex::Search search(step.pattern, input.text);
  while (const auto match = search.next()) {
    out.append(input.slice(done, match->begin));
    out.append(step.replacement, input.slice(match->begin, match->end).has_plain());
    done = match->end;
  }
  out.append(input.slice(done, input.text.size()));
  return out;
}

}  // namespace tenon
