#include "loaders/tokenizer/gguf_tokenizer.hpp"

#include <algorithm>
#include <array>

#include "core/models/family.hpp"
#include "core/support/error.hpp"
#include "loaders/tokenizer/pre_tokenizer_names.hpp"

namespace tenon {
namespace {

using Spec = TokenizerSpec;
using Prefix = Spec::MarkSpaces::Prefix;
using TokenType = GgufTokenType;

std::vector<Spec::Merge> read_merges(const GgufMetadata& metadata) {
  const auto texts = metadata.get<std::vector<std::string_view>>("tokenizer.ggml.merges");
  std::vector<Spec::Merge> merges;
  merges.reserve(texts.size());
  for (const std::string_view text : texts) {
    const auto pair = Spec::Merge::parse(text);
    if (!pair) {
      fail(ErrorKind::invalid_file, "{}: the merge '{}' is not a pair of tokens", metadata.source(),
           text);
    }
    merges.push_back(*pair);
  }
  return merges;
}

GgufTokenizer read_byte_level(const GgufMetadata& metadata) {
  const auto name = metadata.find<std::string_view>("tokenizer.ggml.pre").value_or("");
  const PreTokenizerName rules{
      name, metadata.find<bool>("tokenizer.ggml.add_space_prefix").value_or(false)};
  GgufTokenizer read{byte_level_rules(rules, metadata.source()), adds_bos_by_default(name)};
  read.spec.merges = read_merges(metadata);
  return read;
}

/// Where a Metaspace step puts a space, if the file says.
std::optional<Prefix> find_space_prefix(const GgufMetadata& metadata) {
  for (const char* key : {gguf_extras::space_prefix, "tokenizer.ggml.metaspace.prepend_scheme"}) {
    const auto scheme = metadata.find<std::string_view>(key);
    if (!scheme) continue;
    if (scheme == "first") return Prefix::first_word;
    if (scheme == "always") return Prefix::every_word;
    if (scheme == "never") return Prefix::never;
    fail(ErrorKind::invalid_file, "{}: {} must be first, always or never", metadata.source(), key);
  }
  return std::nullopt;
}

/// SentencePiece's alphabet, but merges by rank.
GgufTokenizer read_gemma4(const GgufMetadata& metadata) {
  Spec spec{.alphabet = Spec::Alphabet::characters,
            .merges = read_merges(metadata),
            .byte_fallback = true,
            .fuse_unknown = true};
  const Prefix prefix = find_space_prefix(metadata).value_or(Prefix::never);
  spec.pre_tokenizer.emplace_back(Spec::MarkSpaces{std::string(space_mark), prefix});
  spec.drops_leading_space = prefix != Prefix::never;
  // Published files say add_bos_token = false, but the model writes nonsense without it.
  return {.spec = std::move(spec), .needs_bos = true};
}

GgufTokenizer read_sentencepiece(const GgufMetadata& metadata) {
  Spec spec{.alphabet = Spec::Alphabet::characters,
            .scores = metadata.get<std::vector<float>>("tokenizer.ggml.scores"),
            .byte_fallback = true,
            .fuse_unknown = true};
  if (spec.scores.empty()) {
    fail(ErrorKind::invalid_file, "{}: tokenizer.ggml.scores is empty", metadata.source());
  }
  // A converter that had only tokenizer.json gives every token one score. SentencePiece numbers
  // its tokens in the order of their scores, so the ids restore that order.
  if (std::ranges::count(spec.scores, spec.scores[0]) == std::ssize(spec.scores)) {
    for (size_t id = 0; id < spec.scores.size(); ++id) spec.scores[id] = -static_cast<float>(id);
  }
  const bool adds_space = metadata.find<bool>("tokenizer.ggml.add_space_prefix").value_or(true);
  const std::optional<Prefix> prefix = adds_space ? find_space_prefix(metadata) : Prefix::never;
  spec.drops_leading_space = prefix != Prefix::never;
  if (!prefix) spec.normalizer.emplace_back(Spec::Prepend{" "});
  spec.pre_tokenizer.emplace_back(
      Spec::MarkSpaces{std::string(space_mark), prefix.value_or(Prefix::never)});
  return {std::move(spec), true};
}

GgufTokenizer read_unigram_rules(const GgufMetadata& metadata) {
  const auto scores = metadata.get<std::vector<float>>("tokenizer.ggml.scores");
  if (scores.empty()) {
    fail(ErrorKind::invalid_file, "{}: tokenizer.ggml.scores is empty", metadata.source());
  }
  const bool adds_space = metadata.find<bool>("tokenizer.ggml.add_space_prefix").value_or(false);
  const bool trims = metadata.find<bool>("tokenizer.ggml.remove_extra_whitespaces") == true;
  Spec spec{.alphabet = Spec::Alphabet::characters,
            .log_probabilities = {scores.begin(), scores.end()},
            .pre_tokenizer = unigram_words(adds_space, trims),
            .drops_leading_space = adds_space};
  if (const auto charsmap = metadata.find_bytes("tokenizer.ggml.precompiled_charsmap")) {
    spec.normalizer.emplace_back(Spec::Precompiled{std::string(*charsmap)});
  }
  return {std::move(spec)};
}

Spec word_piece_rules(BertNormalizer options) {
  Spec spec{.alphabet = Spec::Alphabet::word_pieces,
            .longest_word = 100,  // BERT's, which has no key.
            .drops_leading_space = true};
  add_bert_normalizer(options, spec);
  add_bert_pre_tokenizer(spec);
  return spec;
}

GgufTokenizer read_word_pieces(const GgufMetadata& metadata) {
  const bool lowers = metadata.find<bool>("tokenizer.ggml.normalizer.lowercase").value_or(true);
  const auto strips = metadata.find<bool>("tokenizer.ggml.normalizer.strip_accents");
  const bool parts = metadata.find<bool>(gguf_extras::parts_ideographs).value_or(true);
  return {word_piece_rules(
      {.lowers = lowers, .strips_accents = strips.value_or(lowers), .parts_ideographs = parts})};
}

/// The file marks the pieces that start a word, and not those that continue one.
void respell_word_pieces(GgufTokenizer& tokenizer) {
  Spec& spec = tokenizer.spec;
  std::vector<bool> is_control(spec.vocabulary.size());
  for (const Spec::AddedToken& token : spec.added_tokens) is_control[token.id] = token.control;
  tokenizer.respelled = std::make_unique<std::string[]>(spec.vocabulary.size());
  for (size_t id = 0; id < spec.vocabulary.size(); ++id) {
    std::string_view& text = spec.vocabulary[id];
    if (text.empty() || is_control[id]) continue;
    if (text.starts_with(space_mark) && text != space_mark) {
      text.remove_prefix(space_mark.size());
    } else {
      tokenizer.respelled[id] = fmt::format("{}{}", word_piece_mark, text);
      text = tokenizer.respelled[id];
    }
  }
  for (Spec::AddedToken& token : spec.added_tokens) token.text = spec.vocabulary[token.id];
}

void read_tokens(const GgufMetadata& metadata, Spec& spec) {
  spec.vocabulary = metadata.get<std::vector<std::string_view>>("tokenizer.ggml.tokens");
  const auto types = metadata.find<std::vector<int32_t>>("tokenizer.ggml.token_type");
  if (!types) return;  // The format's meaning: every token is normal.
  if (types->size() != spec.vocabulary.size()) {
    fail(ErrorKind::invalid_file, "{}: there are {} tokens but {} token types", metadata.source(),
         spec.vocabulary.size(), types->size());
  }
  for (TokenId id = 0; id < std::ssize(*types); ++id) {
    const auto type = static_cast<TokenType>((*types)[id]);
    switch (type) {
      case TokenType::normal:
      case TokenType::byte: continue;
      case TokenType::unused: spec.vocabulary[id] = {}; continue;
      case TokenType::unknown:
        if (!spec.unknown) spec.unknown = id;
        [[fallthrough]];
      case TokenType::control:
      case TokenType::user_defined:
        spec.added_tokens.push_back(
            {id, std::string(spec.vocabulary[id]), type != TokenType::user_defined});
        continue;
    }
    fail(ErrorKind::unsupported, "{}: token {} has the unknown type {}", metadata.source(), id,
         (*types)[id]);
  }
}

/// Puts back what a model's own tokenizer.json says of its added tokens, and its GGUF does not.
void restore_added_tokens(const GgufMetadata& metadata, std::string_view model, Spec& spec) {
  const ModelFamily* family = find_family_of_architecture(
      metadata.find<std::string_view>("general.architecture").value_or(""));
  const auto strips_after =
      model == "llama" && family != nullptr ? family->gguf.strips_after_token : nullptr;
  for (Spec::AddedToken& token : spec.added_tokens) {
    const std::string& text = token.text;
    if (strips_after != nullptr) token.rstrip = strips_after(text);
    // The converter demotes the marks of channels and tools, which a message could then forge.
    if (model == "gemma4" && (text.starts_with("<|") || text.ends_with("|>"))) token.control = true;
  }
  for (const auto& [key, flag] : gguf_extras::added_flags) {
    auto ids = metadata.find<std::vector<int32_t>>(key);
    if (!ids) continue;
    std::ranges::sort(*ids);
    for (Spec::AddedToken& token : spec.added_tokens)
      token.*flag = std::ranges::binary_search(*ids, token.id);
  }
}

/// The steps that a file may ask for with any kind of BPE.
void add_stated_normalizers(const GgufMetadata& metadata, Spec& spec) {
  const auto add = [&](const char* key, const Spec::NormalizeStep& step) {
    if (metadata.find<bool>(key) == true && std::ranges::count(spec.normalizer, step) == 0)
      spec.normalizer.insert(spec.normalizer.begin(), step);
  };
  add("tokenizer.ggml.normalizer.nfc", Spec::UnicodeForm::nfc);
  add("tokenizer.ggml.normalizer.lowercase", Spec::Lowercase{});
}

struct TokenizerModel {
  std::string_view name;
  GgufTokenizer (*read)(const GgufMetadata&);
};

constexpr auto models = std::to_array<TokenizerModel>({
    {"gpt2", read_byte_level},
    {"llama", read_sentencepiece},
    {"gemma4", read_gemma4},
    {"bert", read_word_pieces},
    {"t5", read_unigram_rules},
});

}  // namespace

std::vector<Spec::SplitStep> unigram_words(bool adds_space, bool trims) {
  const std::string mark(space_mark);
  std::vector<Spec::SplitStep> steps;
  if (trims) steps.emplace_back(split_at_white_space());
  steps.emplace_back(Spec::MarkSpaces{mark, adds_space ? Prefix::every_word : Prefix::never});
  steps.emplace_back(Spec::Split{{mark, false}, Spec::Split::Behavior::merged_with_next});
  return steps;
}

std::optional<BertNormalizer> name_word_piece_rules(const Spec& spec) {
  for (unsigned bits = 0; bits < 8; ++bits) {
    const BertNormalizer options{.lowers = (bits & 1) != 0,
                                 .strips_accents = (bits & 2) != 0,
                                 .parts_ideographs = (bits & 4) != 0};
    const Spec rules = word_piece_rules(options);
    if (rules.normalizer == spec.normalizer && rules.pre_tokenizer == spec.pre_tokenizer &&
        rules.longest_word == spec.longest_word)
      return options;
  }
  return std::nullopt;
}

GgufTokenizer read_gguf_tokenizer(const GgufMetadata& metadata) {
  if (metadata.find<uint32_t>(gguf_extras::version_key) > gguf_extras::version) {
    fail(ErrorKind::unsupported, "{}: its {} is above {}; update Tenon", metadata.source(),
         gguf_extras::version_key, gguf_extras::version);
  }
  const auto name = metadata.find<std::string_view>("tokenizer.ggml.model").value_or("none");
  if (name == "none" || name == "no_vocab") {
    fail(ErrorKind::not_found, "{} holds no tokenizer", metadata.source());
  }
  const auto* model = std::ranges::find(models, name, &TokenizerModel::name);
  if (model == models.end()) {
    fail(ErrorKind::unsupported,
         "{}: the tokenizer model '{}' is not supported; these are: gpt2, llama, gemma4, bert, t5",
         metadata.source(), name);
  }
  GgufTokenizer result = model->read(metadata);
  read_tokens(metadata, result.spec);
  if (result.spec.alphabet == Spec::Alphabet::word_pieces) {
    respell_word_pieces(result);
  } else {
    add_stated_normalizers(metadata, result.spec);
  }
  restore_added_tokens(metadata, name, result.spec);
  return result;
}

}  // namespace tenon
