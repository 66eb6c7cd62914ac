#pragma once

#include <string>
#include <vector>

#include <fmt/core.h>

#include "core/text/tokenizer/tokenizer.hpp"

namespace tenon::testing {

/// A SentencePiece-style description in which a byte's value is its id.
struct SmallVocabulary {
  enum : TokenId { bos = 256, eos, a, b, ab, space, space_a, open, s, close, open_s, question_end };

  SmallVocabulary() {
    for (int byte = 0; byte < 256; ++byte) texts.push_back(fmt::format("<0x{:02X}>", byte));
    texts.insert(texts.end(),
                 {"<s>", "</s>", "a", "b", "ab", "▁", "▁a", "<", "s", ">", "<s", "?END"});
    spec.alphabet = TokenizerSpec::Alphabet::characters;
    spec.vocabulary.assign(texts.begin(), texts.end());
    spec.merges = {{"a", "b"}, {"▁", "a"}, {"<", "s"}, {"<s", ">"}};
    spec.byte_fallback = true;
    spec.added_tokens = {{bos, "<s>", true}, {eos, "</s>", true}};
    spec.pre_tokenizer.emplace_back(TokenizerSpec::MarkSpaces{"▁"});
    spec.bos = bos;
    spec.eos = eos;
    spec.prefix = {bos};
    spec.drops_leading_space = true;
  }
  SmallVocabulary(const SmallVocabulary&) = delete;
  SmallVocabulary& operator=(const SmallVocabulary&) = delete;

  std::vector<std::string> texts;
  TokenizerSpec spec;
};

}  // namespace tenon::testing
