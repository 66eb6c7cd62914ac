#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/support/token.hpp"

namespace tenon {

/// How a pair of texts is joined, between the tokens that stand around a single text.
struct PairTemplate {
  std::vector<TokenId> separator;
  bool has_token_types = true;  ///< What follows the separator has type 1.
};

/// A tokenizer, whatever file it came from. Its views need only outlive Tokenizer's constructor.
///
/// Encoding cuts out the added tokens, normalizes the text between them, splits that into words,
/// and merges the symbols of each word.
struct TokenizerSpec {
  /// How the vocabulary and the merges are written.
  enum class Alphabet {
    bytes,        ///< Byte-level BPE: each byte as one printable character, a space as "Ġ".
    characters,   ///< SentencePiece: plain text, a space as "▁", and a raw byte as "<0x0A>".
    word_pieces,  ///< BERT's: plain text, with "##" before a piece that continues a word.
  };

  struct Merge {
    std::string_view left;
    std::string_view right;

    /// From the usual spelling, "left right".
    static std::optional<Merge> parse(std::string_view text) {
      const size_t space = text.find(' ', 1);
      if (space == std::string_view::npos) return std::nullopt;
      return Merge{text.substr(0, space), text.substr(space + 1)};
    }
  };

  /// A token that is found in the text as a whole, before any merging.
  struct AddedToken {
    TokenId id = 0;
    std::string text;
    bool control = false;      ///< Prints nothing, and is never made from a message's text.
    bool normalized = false;   ///< Is looked for after normalization, not before.
    bool lstrip = false;       ///< Swallows the white space before it.
    bool rstrip = false;       ///< Swallows the white space after it.
    bool single_word = false;  ///< Does not match inside a word.
  };

  struct Pattern {
    std::string text;
    bool is_regex = true;  ///< In Oniguruma's syntax. Otherwise the text stands for itself.
    bool operator==(const Pattern&) const = default;
  };

  enum class UnicodeForm { nfc, nfd, nfkc, nfkd };
  struct Lowercase {
    bool operator==(const Lowercase&) const = default;
  };
  struct Strip {
    bool left = false;
    bool right = false;
    bool operator==(const Strip&) const = default;
  };
  struct Prepend {
    std::string text;
    bool operator==(const Prepend&) const = default;
  };
  struct Replace {
    Pattern pattern;
    std::string replacement;
    bool operator==(const Replace&) const = default;
  };
  /// SentencePiece's `precompiled_charsmap`: a trie of texts, and what replaces each.
  struct Precompiled {
    std::string charsmap;
    bool operator==(const Precompiled&) const = default;
  };
  using NormalizeStep = std::variant<UnicodeForm, Lowercase, Strip, Prepend, Replace, Precompiled>;

  /// Cuts each word at the matches of a pattern.
  struct Split {
    /// What becomes of a match.
    enum class Behavior { isolated, removed, merged_with_previous, merged_with_next, contiguous };

    Pattern pattern;
    Behavior behavior = Behavior::isolated;
    bool invert = false;  ///< Treats the text between the matches as the matches.
    bool operator==(const Split&) const = default;
  };
  /// Writes each space as `mark`, and puts one before a word that does not start with one.
  struct MarkSpaces {
    enum class Prefix { never, first_word, every_word };

    std::string mark;
    Prefix prefix = Prefix::never;
    bool operator==(const MarkSpaces&) const = default;
  };
  using SplitStep = std::variant<Split, MarkSpaces>;

  Alphabet alphabet = Alphabet::bytes;
  std::vector<std::string_view> vocabulary;  ///< By id. An id that is not in use is empty.
  std::vector<Merge> merges;                 ///< The best first.
  /// By id. If given, they replace `merges`: any two symbols that spell a token may merge, the
  /// highest score first.
  std::vector<float> scores;
  /// By id. If given, this is a Unigram model: a word takes its likeliest split, and nothing
  /// merges.
  std::vector<double> log_probabilities;
  bool ignore_merges = false;  ///< A word that is itself a token is taken whole.
  bool byte_fallback = false;  ///< A character outside the vocabulary becomes byte tokens.
  /// Stands for a character that has no other spelling. Without it, the character is dropped.
  std::optional<TokenId> unknown;
  bool fuse_unknown = false;  ///< One `unknown` stands for a whole run of such characters.
  size_t longest_word = 0;    ///< In characters. Word pieces take a longer one for `unknown`.

  std::vector<AddedToken> added_tokens;  ///< Their ids may lie past the end of `vocabulary`.
  std::vector<NormalizeStep> normalizer;
  std::vector<SplitStep> pre_tokenizer;

  std::optional<TokenId> bos;
  std::optional<TokenId> eos;
  std::vector<TokenId> prefix;       ///< What `add_special` puts before a text.
  std::vector<TokenId> suffix;       ///< What it puts after.
  std::optional<PairTemplate> pair;  ///< Nothing if it does more than that can say.
  bool drops_leading_space = false;
};

/// Ids are below this, so that one wild id in a file cannot claim gigabytes.
inline constexpr TokenId max_vocabulary_size = 1 << 24;

/// How SentencePiece writes a space: U+2581.
inline constexpr std::string_view space_mark = "\xE2\x96\x81";

inline constexpr std::string_view word_piece_mark = "##";

inline constexpr std::string_view punctuation_pattern = R"([\p{P}$+<=>^`|~])";

/// GPT-2's word pattern, which byte-level tokenizers use unless they bring their own.
inline constexpr std::string_view gpt2_word_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

}  // namespace tenon
