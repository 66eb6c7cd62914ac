// The rules of byte-level tokenizers, by the names that GGUF's tokenizer.ggml.pre gives them.
#pragma once

#include <optional>
#include <string_view>

#include "core/text/tokenizer/tokenizer_spec.hpp"

namespace tenon {

/// The word pattern of Mistral's Tekken.
inline constexpr std::string_view tekken_words =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

struct PreTokenizerName {
  std::string_view name;
  bool adds_space = false;
};

/// What GGUF calls the rules of a byte-level tokenizer, if it has a name for just those.
std::optional<PreTokenizerName> name_pre_tokenizer(const TokenizerSpec& spec);

/// A tokenizer with those rules, and no tokens yet. Fails, naming `source`, for an unknown name.
TokenizerSpec byte_level_rules(const PreTokenizerName& pre, std::string_view source);

/// Whether a text gets BOS where the file does not say.
bool adds_bos_by_default(std::string_view name);

}  // namespace tenon
