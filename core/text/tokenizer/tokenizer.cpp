#include "core/text/tokenizer/tokenizer.hpp"

#include <algorithm>

#include "core/support/error.hpp"
#include "core/support/utf8.hpp"
#include "core/text/tokenizer/added_tokens.hpp"
#include "core/text/tokenizer/bpe.hpp"
#include "core/text/tokenizer/normalizer.hpp"
#include "core/text/tokenizer/pre_tokenizer.hpp"
#include "core/text/tokenizer/text_stream.hpp"
#include "core/text/tokenizer/unigram.hpp"
#include "core/text/tokenizer/vocabulary.hpp"
#include "core/text/tokenizer/word_pieces.hpp"

namespace tenon {
namespace {

using AddedToken = TokenizerSpec::AddedToken;

/// Looking for added tokens costs up to this much for each byte of a text.
constexpr size_t max_added_token_bytes = 1024;

/// The number of ids, after a check of each one that the description names.
size_t checked_size(const TokenizerSpec& spec) {
  size_t size = spec.vocabulary.size();
  if (size == 0 || size > max_vocabulary_size) {
    fail(ErrorKind::invalid_file, "the tokenizer has {} tokens", size);
  }
  for (const AddedToken& token : spec.added_tokens) {
    if (token.id < 0 || token.id >= max_vocabulary_size) {
      fail(ErrorKind::invalid_file, "the added token '{}' has the id {}", token.text, token.id);
    }
    if (token.text.size() > max_added_token_bytes) {
      fail(ErrorKind::invalid_file, "the added token {} has over {} bytes", token.id,
           max_added_token_bytes);
    }
    size = std::max<size_t>(size, token.id + 1);
  }
  const auto check = [&](TokenId id, std::string_view role) {
    if (static_cast<size_t>(id) < size) return;
    fail(ErrorKind::invalid_file, "the {} token's id is {}, but there are only {} tokens", role, id,
         size);
  };
  check(spec.bos.value_or(0), "BOS");
  check(spec.eos.value_or(0), "EOS");
  check(spec.unknown.value_or(0), "unknown");
  for (const TokenId id : spec.prefix) check(id, "opening");
  for (const TokenId id : spec.suffix) check(id, "closing");
  if (spec.pair) {
    for (const TokenId id : spec.pair->separator) check(id, "separator");
  }
  return size;
}

std::vector<bool> control_flags(const TokenizerSpec& spec) {
  std::vector<bool> control(checked_size(spec));
  for (const AddedToken& token : spec.added_tokens) control[token.id] = token.control;
  return control;
}

/// What an added token looks like at the stage where it is looked for.
std::string text_to_match(const AddedToken& token, const Normalizer& normalizer) {
  if (!token.normalized || !utf8::is_valid(token.text)) return token.text;
  MarkedText written;
  written.append(token.text, false);
  return normalizer.apply(written.view()).text;
}

std::vector<AddedToken> added_tokens(const TokenizerSpec& spec, const Normalizer& normalizer,
                                     bool normalized) {
  std::vector<AddedToken> tokens;
  for (const AddedToken& token : spec.added_tokens) {
    if (token.normalized != normalized) continue;
    tokens.emplace_back(token).text = text_to_match(token, normalizer);
  }
  return tokens;
}

void append_unmarked(std::string& out, std::string_view token) {
  for (size_t mark = 0; (mark = token.find(space_mark)) != std::string_view::npos;) {
    out.append(token, 0, mark) += ' ';
    token.remove_prefix(mark + space_mark.size());
  }
  out += token;
}

StringList decode_pieces(const TokenizerSpec& spec, const Normalizer& normalizer, size_t size) {
  std::vector<const AddedToken*> added(size);
  for (const AddedToken& token : spec.added_tokens) added[token.id] = &token;

  const bool byte_level = spec.alphabet == TokenizerSpec::Alphabet::bytes;
  StringList pieces;
  std::string piece;
  for (size_t id = 0; id < size; ++id) {
    const std::string_view token = id < spec.vocabulary.size() ? spec.vocabulary[id] : "";
    piece.clear();
    if (added[id] != nullptr && added[id]->control) {
      piece = added[id]->text;
    } else if (added[id] != nullptr && byte_level) {
      piece = text_to_match(*added[id], normalizer);
    } else if (added[id] != nullptr) {
      append_unmarked(piece, text_to_match(*added[id], normalizer));
    } else if (byte_level) {
      append_from_byte_alphabet(piece, token);
    } else if (spec.alphabet == TokenizerSpec::Alphabet::word_pieces) {
      const bool continues = token.starts_with(word_piece_mark);
      piece.assign(continues ? "" : " ").append(token, continues ? word_piece_mark.size() : 0);
    } else if (const auto byte = fallback_byte(token); byte && spec.byte_fallback) {
      piece = static_cast<char>(*byte);
    } else {
      append_unmarked(piece, token);
    }
    pieces.push_back(piece);
  }
  return pieces;
}

using WordModel = std::variant<Bpe, WordPieces, Unigram>;

WordModel word_model(const TokenizerSpec& spec, const std::vector<bool>& control) {
  if (spec.alphabet == TokenizerSpec::Alphabet::word_pieces) return WordPieces(spec, control);
  if (!spec.log_probabilities.empty()) return Unigram(spec, control);
  return Bpe(spec, control);
}

/// Repairs the UTF-8 and flags the plain bytes. A character is plain if any of its bytes is.
MarkedText mark(std::string_view text, std::span<const PromptText::Range> plain) {
  MarkedText out;
  size_t done = 0;
  const auto append_until = [&](size_t end, bool is_plain) {
    utf8::append_repaired(out.text, text.substr(done, end - done));
    out.plain.resize(out.text.size(), is_plain ? 1 : 0);
    done = end;
  };
  size_t last_end = 0;
  for (auto [begin, end] : plain) {
    if (begin < last_end || end < begin || end > text.size()) {
      fail(ErrorKind::internal, "the plain range {} to {} is out of order or outside the prompt",
           begin, end);
    }
    last_end = end;
    if (end <= std::max(begin, done)) continue;
    while (begin > done && utf8::is_continuation(text[begin])) --begin;
    while (end < text.size() && utf8::is_continuation(text[end])) ++end;
    append_until(std::max(begin, done), false);
    append_until(end, true);
  }
  append_until(text.size(), false);
  return out;
}

}  // namespace

struct Tokenizer::Stages {
  explicit Stages(const TokenizerSpec& spec)
      : control(control_flags(spec)),
        normalizer(spec.normalizer),
        pieces(decode_pieces(spec, normalizer, control.size())),
        raw_tokens(added_tokens(spec, normalizer, false)),
        normalized_tokens(added_tokens(spec, normalizer, true)),
        pre_tokenizer(spec.pre_tokenizer),
        words(word_model(spec, control)),
        bos(spec.bos),
        eos(spec.eos),
        prefix(spec.prefix),
        suffix(spec.suffix),
        drops_leading_space(spec.drops_leading_space) {}

  std::vector<TokenId> encode(MarkedView input) const {
    std::vector<TokenId> ids;
    Bpe::Scratch scratch;
    const PreTokenizer::WordSink merge = [&](auto word) {
      if (const auto* bpe = std::get_if<Bpe>(&words)) return bpe->encode(word, scratch, ids);
      if (const auto* unigram = std::get_if<Unigram>(&words)) return unigram->encode(word, ids);
      std::get<WordPieces>(words).encode(word, ids);
    };
    raw_tokens.split(input, ids, [&](MarkedView raw, size_t raw_offset) {
      const MarkedText normal = normalizer.apply(raw);
      normalized_tokens.split(normal.view(), ids, [&](MarkedView part, size_t offset) {
        pre_tokenizer.split(part.text, raw_offset == 0 && offset == 0, merge);
      });
    });
    return ids;
  }

  std::vector<bool> control;
  Normalizer normalizer;
  StringList pieces;
  AddedTokens raw_tokens;
  AddedTokens normalized_tokens;
  PreTokenizer pre_tokenizer;
  WordModel words;
  std::optional<TokenId> bos;
  std::optional<TokenId> eos;
  std::vector<TokenId> prefix;
  std::vector<TokenId> suffix;
  bool drops_leading_space;
};

Tokenizer::Tokenizer(const TokenizerSpec& spec) : stages_(std::make_unique<Stages>(spec)) {}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::vector<TokenId> Tokenizer::encode(std::string_view text, bool add_special) const {
  std::vector<TokenId> ids = stages_->encode(mark(text, {}).view());
  if (add_special) {
    const std::vector<TokenId>& prefix = stages_->prefix;
    if (!ids.empty() && !prefix.empty() && ids.front() == prefix.front()) ids.erase(ids.begin());
    ids.insert(ids.begin(), prefix.begin(), prefix.end());
    ids.insert(ids.end(), stages_->suffix.begin(), stages_->suffix.end());
  }
  return ids;
}

std::vector<TokenId> Tokenizer::encode(const PromptText& prompt) const {
  return stages_->encode(mark(prompt.text, prompt.plain).view());
}

std::string Tokenizer::decode(std::span<const TokenId> ids) const {
  TextStream stream(*this, {}, true);
  std::string text;
  for (const TokenId id : ids) text += stream.push(id);
  text += stream.finish();
  return text;
}

std::string_view Tokenizer::piece(TokenId id) const {
  return static_cast<size_t>(id) < size() ? stages_->pieces[id] : std::string_view();
}

bool Tokenizer::is_control(TokenId id) const {
  return static_cast<size_t>(id) < size() && stages_->control[id];
}

size_t Tokenizer::size() const { return stages_->pieces.size(); }
std::optional<TokenId> Tokenizer::bos() const { return stages_->bos; }
std::optional<TokenId> Tokenizer::eos() const { return stages_->eos; }
bool Tokenizer::drops_leading_space() const { return stages_->drops_leading_space; }

}  // namespace tenon
