#include <algorithm>
#include <array>

#include "core/models/family.hpp"
#include "core/support/error.hpp"
#include "loaders/tokenizer/formats.hpp"
#include "loaders/tokenizer/gguf_tokenizer.hpp"

namespace tenon {
namespace {

using AddedToken = TokenizerSpec::AddedToken;

/// GGUF has no room for the list of end tokens in generation_config.json, so they go by name.
constexpr auto end_names = std::to_array<std::string_view>(
    {"<|endoftext|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<end_of_turn>",
     "<eos>", "<turn|>", "<|tool_response>", "<|end|>", "<|return|>", "<|call|>", "<|eot|>",
     "<EOT>", "[e~[", "<｜end▁of▁sentence｜>"});

/// Settles the special tokens of a description, by the file's ids and by their names.
class GgufSpecialTokens {
 public:
  GgufSpecialTokens(const GgufMetadata& metadata, TokenizerSpec& spec, const Log& log)
      : metadata_(&metadata), spec_(&spec), log_(&log) {}

  /// The token that the file gives for a role, such as "eos".
  std::optional<TokenId> find(std::string_view role) const {
    const std::string key = fmt::format("tokenizer.ggml.{}_token_id", role);
    const auto id = metadata_->find<int64_t>(key);
    if (!id) return std::nullopt;
    if (*id >= 0 && *id < std::ssize(spec_->vocabulary)) return *id;
    log_->warn("{}: {} is {}, which is not a token, and is ignored", metadata_->source(), key, *id);
    return std::nullopt;
  }

  /// As `find`. Converters have typed such tokens as normal, so one in brackets is made control.
  std::optional<TokenId> find_control(std::string_view role) {
    const std::optional<TokenId> id = find(role);
    const std::string_view text = id ? spec_->vocabulary[*id] : "";
    if (text.size() > 2 && text.starts_with('<') && text.ends_with('>')) {
      std::erase_if(spec_->added_tokens, [&](const AddedToken& token) { return token.id == id; });
      spec_->added_tokens.push_back({.id = *id, .text = std::string(text), .control = true});
    }
    return id;
  }

  /// The added token with this text, which is made a control token.
  std::optional<TokenId> named(std::string_view text) {
    const auto token = std::ranges::find(spec_->added_tokens, text, &AddedToken::text);
    if (token == spec_->added_tokens.end()) return std::nullopt;
    token->control = true;
    return token->id;
  }

 private:
  const GgufMetadata* metadata_;
  TokenizerSpec* spec_;
  const Log* log_;
};

std::vector<TokenId> find_end_tokens(GgufSpecialTokens& special, std::optional<TokenId> eos) {
  std::vector<TokenId> ids;
  for (const auto id : {eos, special.find_control("eot"), special.find_control("eom")}) {
    if (id) ids.push_back(*id);
  }
  for (const std::string_view name : end_names) {
    if (const auto id = special.named(name)) ids.push_back(*id);
  }
  // In gpt-oss, <|end|> closes one message of a reply that goes on.
  if (special.named("<|return|>") && special.named("<|call|>")) {
    std::erase(ids, special.named("<|end|>"));
  }
  return ids;
}

/// What `add_special` puts at one end of a text.
std::vector<TokenId> wrapping(const GgufMetadata& metadata, std::string_view key, bool by_default,
                              std::optional<TokenId> token, const Log& log) {
  if (!metadata.find<bool>(key).value_or(by_default)) return {};
  if (token) return {*token};
  log.warn("{}: {} applies, but the file names no such token", metadata.source(), key);
  return {};
}

/// Every text stands between [CLS] and [SEP], whatever the file's flags say.
void wrap_word_pieces(const GgufMetadata& metadata, GgufSpecialTokens& special,
                      TokenizerSpec& spec) {
  const auto require = [&](std::string_view role, std::string_view name) {
    if (const auto id = special.find(role)) return *id;
    if (const auto id = special.named(name)) return *id;
    fail(ErrorKind::invalid_file, "{} has neither tokenizer.ggml.{}_token_id nor the token {}",
         metadata.source(), role, name);
  };
  spec.unknown = require("unknown", "[UNK]");
  spec.prefix = {require(special.find("cls") ? "cls" : "bos", "[CLS]")};  // Older files say "cls".
  spec.suffix = {require("seperator", "[SEP]")};                          // The format's spelling.
}

/// Where the file does not say: RoBERTa's `</s></s>` without token types, or BERT's `[SEP]` with.
PairTemplate read_pair(const GgufMetadata& metadata, const TokenizerSpec& spec) {
  if (auto separator = metadata.find<std::vector<int32_t>>(gguf_extras::pair_separator)) {
    return {std::move(*separator), metadata.get<bool>(gguf_extras::pair_has_types)};
  }
  if (spec.suffix.size() != 1) return {spec.suffix};
  const TokenId last = spec.suffix.front();
  return spec.vocabulary.at(last) == "</s>" ? PairTemplate{{last, last}, false}
                                            : PairTemplate{{last}};
}

}  // namespace

TextAssets load_gguf_assets(const GgufMetadata& metadata, const Log& log) {
  GgufTokenizer tokenizer = read_gguf_tokenizer(metadata);
  TokenizerSpec& spec = tokenizer.spec;

  GgufSpecialTokens special(metadata, spec, log);
  spec.bos = special.find_control("bos");
  spec.eos = special.find_control("eos");
  if (spec.alphabet == TokenizerSpec::Alphabet::characters) {
    // Early files leave out the ids, since SentencePiece has standard names.
    if (!spec.bos) spec.bos = special.named("<s>");
    if (!spec.eos) spec.eos = special.named("</s>");
  }
  if (spec.alphabet == TokenizerSpec::Alphabet::word_pieces) {
    wrap_word_pieces(metadata, special, spec);
  } else {
    spec.prefix =
        wrapping(metadata, "tokenizer.ggml.add_bos_token", tokenizer.adds_bos, spec.bos, log);
    spec.suffix = wrapping(metadata, "tokenizer.ggml.add_eos_token", false, spec.eos, log);
    if (tokenizer.needs_bos && spec.bos) spec.prefix = {*spec.bos};
  }
  spec.pair = read_pair(metadata, spec);

  TextAssets assets;
  assets.end_tokens = find_end_tokens(special, spec.eos);
  if (const auto ollamas = metadata.find<std::vector<int32_t>>("tokenizer.ggml.eos_token_ids")) {
    std::ranges::copy_if(*ollamas, std::back_inserter(assets.end_tokens),
                         [&](TokenId id) { return id >= 0 && id < std::ssize(spec.vocabulary); });
  }
  if (auto listed = metadata.find<std::vector<int32_t>>(gguf_extras::end_tokens))
    assets.end_tokens = std::move(*listed);
  for (const auto& [name, id] : {std::pair{"bos_token", spec.bos},
                                 {"eos_token", spec.eos},
                                 {"unk_token", special.find("unknown")},
                                 {"pad_token", special.find("padding")}}) {
    if (id) assets.special_tokens.emplace(name, spec.vocabulary[*id]);
  }
  set_tokenizer(assets, spec, metadata.source());
  const ModelFamily* family = find_family_of_architecture(
      metadata.find<std::string_view>("general.architecture").value_or(""));
  assets.chat_template = metadata.find<std::string_view>("tokenizer.chat_template")
                             .value_or(family != nullptr ? family->chat_template.c_str() : "");
  assets.tool_use_template =
      metadata.find<std::string_view>("tokenizer.chat_template.tool_use").value_or("");
  assets.rerank_template = metadata.find<std::string_view>(rerank_template_key).value_or("");
  return assets;
}

}  // namespace tenon
