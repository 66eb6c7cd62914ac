#pragma once

#include <array>
#include <memory>

#include "core/text/tokenizer/tokenizer_spec.hpp"
#include "loaders/gguf/metadata.hpp"
#include "loaders/tokenizer/bert_steps.hpp"

namespace tenon {

/// The values of tokenizer.ggml.token_type.
enum class GgufTokenType : int32_t { normal = 1, unknown, control, user_defined, unused, byte };

/// Keys of our own, for what tokenizer.json says and the format has no key for.
namespace gguf_extras {
inline constexpr const char* version_key = "tenon.tokenizer.version";
inline constexpr uint32_t version = 1;
inline constexpr const char* space_prefix =
    "tenon.tokenizer.space_prefix";  ///< "first" or "always".
inline constexpr const char* end_tokens = "tenon.tokenizer.end_token_ids";
inline constexpr const char* parts_ideographs = "tenon.tokenizer.tokenize_chinese_chars";
inline constexpr const char* pair_separator = "tenon.tokenizer.pair_separator_ids";
inline constexpr const char* pair_has_types = "tenon.tokenizer.pair_has_token_types";

struct AddedFlag {
  const char* key;  ///< Lists the ids of the added tokens that have it.
  bool TokenizerSpec::AddedToken::* flag;
};
inline constexpr std::array added_flags{
    AddedFlag{"tenon.tokenizer.lstrip_ids", &TokenizerSpec::AddedToken::lstrip},
    AddedFlag{"tenon.tokenizer.rstrip_ids", &TokenizerSpec::AddedToken::rstrip},
    AddedFlag{"tenon.tokenizer.normalized_ids", &TokenizerSpec::AddedToken::normalized},
    AddedFlag{"tenon.tokenizer.single_word_ids", &TokenizerSpec::AddedToken::single_word}};
}  // namespace gguf_extras

inline constexpr const char* rerank_template_key = "tokenizer.chat_template.rerank";

/// The vocabulary, and the rules that the file's tokenizer and pre-tokenizer names stand for.
struct GgufTokenizer {
  TokenizerSpec spec;      ///< Points into the metadata and `respelled`. It has no special ids yet.
  bool adds_bos = false;   ///< What this kind of tokenizer does where the file does not say.
  bool needs_bos = false;  ///< It adds BOS whatever the file says.
  /// By id, the tokens that `spec` writes otherwise than the file.
  std::unique_ptr<std::string[]> respelled;
};

GgufTokenizer read_gguf_tokenizer(const GgufMetadata& metadata);

/// The pre-tokenizer of a Unigram model. With `trims`, runs of white space count as one.
std::vector<TokenizerSpec::SplitStep> unigram_words(bool adds_space, bool trims);

/// The options with which GGUF's word pieces have just these rules, if there are any.
std::optional<BertNormalizer> name_word_piece_rules(const TokenizerSpec& spec);

}  // namespace tenon
