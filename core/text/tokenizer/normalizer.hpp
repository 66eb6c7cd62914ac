#pragma once

#include <span>
#include <variant>
#include <vector>

#include "core/text/tokenizer/character_map.hpp"
#include "core/text/tokenizer/marked_text.hpp"
#include "core/text/tokenizer/regex.hpp"
#include "core/text/tokenizer/tokenizer_spec.hpp"

namespace tenon {

/// Rewrites text before it is split. What it makes from plain text is plain, so normalization
/// cannot turn a message into a control token.
class Normalizer {
 public:
  explicit Normalizer(std::span<const TokenizerSpec::NormalizeStep> steps);

  MarkedText apply(MarkedView input) const;

 private:
  struct Replace {
    Regex pattern;
    std::string replacement;
  };
  using Step = std::variant<TokenizerSpec::UnicodeForm, TokenizerSpec::Lowercase,
                            TokenizerSpec::Strip, TokenizerSpec::Prepend, Replace, CharacterMap>;

  static Step compile(const TokenizerSpec::Replace& step);
  static Step compile(const TokenizerSpec::Precompiled& step) {
    return CharacterMap(step.charsmap);
  }
  static Step compile(const auto& step) { return step; }

  static MarkedText run(TokenizerSpec::UnicodeForm form, MarkedView input);
  static MarkedText run(TokenizerSpec::Lowercase step, MarkedView input);
  static MarkedText run(TokenizerSpec::Strip step, MarkedView input);
  static MarkedText run(const TokenizerSpec::Prepend& step, MarkedView input);
  static MarkedText run(const CharacterMap& map, MarkedView input);
  static MarkedText run(const Replace& step, MarkedView input, size_t most_bytes);

  std::vector<Step> steps_;
};

}  // namespace tenon
