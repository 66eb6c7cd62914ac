#include "loaders/tokenizer/gguf_export.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "core/models/family.hpp"
#include "core/support/error.hpp"
#include "core/text/chat/pair_prompt.hpp"
#include "loaders/tokenizer/formats.hpp"
#include "loaders/tokenizer/generation_config.hpp"
#include "loaders/tokenizer/gguf_tokenizer.hpp"
#include "loaders/tokenizer/pre_tokenizer_names.hpp"
#include "loaders/tokenizer/quantized_source.hpp"
#include "loaders/tokenizer/sentence_settings.hpp"

namespace tenon {
namespace {

using Spec = TokenizerSpec;

std::string as_gguf_word_piece(const std::string& piece, GgufTokenType type) {
  if (type == GgufTokenType::control) return piece;
  const bool continues = piece.starts_with(word_piece_mark) && piece != word_piece_mark;
  return continues ? piece.substr(word_piece_mark.size()) : std::string(space_mark) + piece;
}

class Exporter {
 public:
  Exporter(Spec spec, std::string source, uint32_t vocabulary, GgufFields& fields)
      : spec_(std::move(spec)), source_(std::move(source)), tokens_(vocabulary), fields_(fields) {}

  void add_tokens() {
    std::vector<GgufTokenType> types(tokens_.size(), GgufTokenType::normal);
    std::copy_n(spec_.vocabulary.begin(), std::min(tokens_.size(), spec_.vocabulary.size()),
                tokens_.begin());
    for (const Spec::AddedToken& token : spec_.added_tokens) {
      if (!is_token(token.id)) continue;
      tokens_[token.id] = token.text;
      types[token.id] = token.control ? GgufTokenType::control : GgufTokenType::user_defined;
    }
    std::vector<int32_t> numbers;
    for (TokenId id = 0; is_token(id); ++id) {
      std::string& text = tokens_[id];
      if (text.empty()) types[id] = GgufTokenType::unused;
      if (spec_.alphabet == Spec::Alphabet::word_pieces && !text.empty())
        text = as_gguf_word_piece(text, types[id]);
      if (text.empty()) text = fmt::format("[PAD{}]", id);
      if (spec_.byte_fallback && text.size() == 6 && text.starts_with("<0x") && text.ends_with('>'))
        types[id] = GgufTokenType::byte;
      if (id == spec_.unknown && (spec_.byte_fallback || is_unigram()))
        types[id] = GgufTokenType::unknown;
      numbers.push_back(static_cast<int32_t>(types[id]));
    }
    set("tokens", tokens_);
    set("token_type", numbers);
    fields_.set(gguf_extras::version_key, gguf_extras::version);
    for (const auto& [key, flag] : gguf_extras::added_flags) {
      std::vector<int32_t> ids;
      for (const Spec::AddedToken& token : spec_.added_tokens) {
        if (token.*flag) ids.push_back(token.id);
      }
      // Some readers fail on an empty list.
      fields_.set(key, ids.empty() ? std::vector{-1} : ids);
    }
  }

  void add_rules(bool ranked_merges) {
    auto& steps = spec_.normalizer;
    lowers_ = !steps.empty() && std::holds_alternative<Spec::Lowercase>(steps.front());
    if (lowers_) {
      steps.erase(steps.begin());
      set("normalizer.lowercase", true);
    }
    if (spec_.alphabet == Spec::Alphabet::bytes) {
      const std::optional<PreTokenizerName> pre = name_pre_tokenizer(spec_);
      if (!pre) refuse("its way of splitting words");
      set("model", std::string("gpt2"));
      set("pre", std::string(pre->name));
      set("add_space_prefix", pre->adds_space);
      return add_merges();
    }
    if (spec_.alphabet == Spec::Alphabet::word_pieces) return add_word_piece_rules();
    if (is_unigram()) return add_unigram_rules();
    if (!is_sentencepiece()) refuse("its rules");
    const bool by_rank = ranked_merges && !spec_.drops_leading_space;
    set("model", std::string(by_rank ? "gemma4" : "llama"));
    set("add_space_prefix", spec_.drops_leading_space);
    by_rank ? add_merges() : add_scores();
    for (const Spec::SplitStep& step : spec_.pre_tokenizer) {
      using enum Spec::MarkSpaces::Prefix;
      const auto* marks = std::get_if<Spec::MarkSpaces>(&step);
      if (marks == nullptr || marks->prefix == never) continue;
      fields_.set_text(gguf_extras::space_prefix, marks->prefix == first_word ? "first" : "always");
    }
  }

  void add_special_ids(const TextAssets& assets) {
    if (spec_.prefix.size() > 1 || spec_.suffix.size() > 1)
      refuse("adding several tokens at one end of a text");
    const std::optional<TokenId> eos = spec_.suffix.empty() ? spec_.eos : spec_.suffix.front();
    set_id("bos", spec_.prefix.empty() ? spec_.bos : spec_.prefix.front());
    set_id("eos", eos);
    set_id("unknown", spec_.unknown);
    set("add_bos_token", !spec_.prefix.empty());
    set("add_eos_token", !spec_.suffix.empty());
    if (const auto pad = assets.special_tokens.find("pad_token");
        pad != assets.special_tokens.end()) {
      set_id("padding", std::ranges::find(tokens_, pad->second) - tokens_.begin());
    }
    // The format has two more places for tokens that end a reply. Readers know others by name.
    std::vector<TokenId> ends = assets.end_tokens;
    if (!ends.empty()) fields_.set(gguf_extras::end_tokens, ends);
    std::erase(ends, eos);
    if (!ends.empty()) set_id("eot", ends.back());
    if (!ends.empty() && ends.front() != ends.back()) set_id("eom", ends.front());
  }

  void add_pair() {
    if (!spec_.pair) refuse("its way of joining a pair of texts");
    const std::vector<TokenId>& separator = spec_.pair->separator;
    fields_.set(gguf_extras::pair_separator, separator);
    fields_.set(gguf_extras::pair_has_types, spec_.pair->has_token_types);
    set("add_sep_token", separator.size() > 1);
    if (!separator.empty()) set_id("seperator", separator.front());
  }

 private:
  bool is_unigram() const { return !spec_.log_probabilities.empty(); }
  bool is_token(TokenId id) const { return id >= 0 && id < std::ssize(tokens_); }

  template <class T>
  void set(std::string_view key, const T& value) {
    fields_.set(fmt::format("tokenizer.ggml.{}", key), value);
  }

  void set_id(std::string_view role, std::optional<TokenId> id) {
    if (id && is_token(*id)) set(fmt::format("{}_token_id", role), static_cast<uint32_t>(*id));
  }

  [[noreturn]] void refuse(std::string_view what) const {
    fail(ErrorKind::unsupported, "{}: GGUF cannot describe this tokenizer, because of {}", source_,
         what);
  }

  /// Whether it does no more to a text than mark its spaces.
  bool is_sentencepiece() const {
    const auto marks_spaces = [](const Spec::NormalizeStep& step) {
      const auto* replace = std::get_if<Spec::Replace>(&step);
      return std::holds_alternative<Spec::Prepend>(step) ||
             (replace != nullptr && replace->pattern.text == " ");
    };
    const auto is_at_spaces = [](const Spec::SplitStep& step) {
      const auto* split = std::get_if<Spec::Split>(&step);
      return split == nullptr || split->pattern.text == " " || split->pattern.text == space_mark;
    };
    return spec_.alphabet == Spec::Alphabet::characters && spec_.byte_fallback &&
           std::ranges::all_of(spec_.normalizer, marks_spaces) &&
           std::ranges::all_of(spec_.pre_tokenizer, is_at_spaces);
  }

  void add_word_piece_rules() {
    const std::optional<BertNormalizer> options = name_word_piece_rules(spec_);
    if (!options) refuse("its way of splitting words");
    if (spec_.prefix.empty() || spec_.suffix.empty())
      refuse("adding no token at one end of a text");
    set("model", std::string("bert"));
    set("normalizer.lowercase", lowers_ || options->lowers);
    if (!options->parts_ideographs) fields_.set(gguf_extras::parts_ideographs, false);
    set("normalizer.strip_accents", options->strips_accents);
    set_id("seperator", spec_.suffix.front());
  }

  void add_unigram_rules() {
    const bool adds_space = spec_.drops_leading_space;
    const bool trims = spec_.pre_tokenizer == unigram_words(adds_space, true);
    const auto* map = spec_.normalizer.size() == 1
                          ? std::get_if<Spec::Precompiled>(spec_.normalizer.data())
                          : nullptr;
    if ((map == nullptr && !spec_.normalizer.empty()) ||
        (!trims && spec_.pre_tokenizer != unigram_words(adds_space, false))) {
      refuse("its rules");
    }
    set("model", std::string("t5"));
    set("add_space_prefix", adds_space);
    set("remove_extra_whitespaces", trims);
    if (map != nullptr) {
      set("precompiled_charsmap", std::vector<uint8_t>(map->charsmap.begin(), map->charsmap.end()));
    }
    std::vector<float> scores(spec_.log_probabilities.begin(), spec_.log_probabilities.end());
    scores.resize(tokens_.size());
    set("scores", scores);
  }

  void add_merges() {
    std::vector<std::string> merges;
    merges.reserve(spec_.merges.size());
    for (const auto& [left, right] : spec_.merges)
      merges.push_back(fmt::format("{} {}", left, right));
    set("merges", merges);
  }

  /// A token scores by the first merge that makes it.
  void add_scores() {
    std::unordered_map<std::string, size_t> ranks;
    for (const auto& [left, right] : spec_.merges)
      ranks.try_emplace(fmt::format("{}{}", left, right), ranks.size());
    std::vector<float> scores;
    for (const std::string& token : tokens_) {
      const auto rank = ranks.find(token);
      scores.push_back(rank != ranks.end() ? -static_cast<float>(rank->second) : -1e9F);
    }
    set("scores", scores);
  }

  Spec spec_;
  bool lowers_ = false;  ///< Its first step was Lowercase, which has a key of its own.
  std::string source_;
  std::vector<std::string> tokens_;
  GgufFields& fields_;
};

void add_chat_templates(const TextAssets& assets, GgufFields& fields) {
  if (!assets.chat_template.empty()) fields.set("tokenizer.chat_template", assets.chat_template);
  if (assets.tool_use_template.empty()) return;
  fields.set("tokenizer.chat_template.tool_use", assets.tool_use_template);
  fields.set("tokenizer.chat_templates", std::vector<std::string>{"tool_use"});
}

/// For llama.cpp, which fills in a reranker's prompt without Jinja.
void add_rerank_template(const TextAssets& assets, const SentenceSettings& settings,
                         GgufFields& fields) {
  const auto prompt = settings.prompts.find(settings.default_prompt_name);
  const TextPair places{"{query}", "{document}",
                        prompt != settings.prompts.end() ? std::string_view(prompt->second) : ""};
  const ChatTemplate chat(assets.chat_template, assets.special_tokens);
  fields.set(rerank_template_key, render_pair(chat, places).text);
  fields.set("tokenizer.chat_templates", std::vector<std::string>{"rerank"});
}

}  // namespace

void export_text_assets(const std::filesystem::path& folder, const ModelConfig& config,
                        GgufFields& fields, const Log& log) {
  // First, since these apply to a model without a tokenizer too.
  write_generation_config(load_generation_config(folder), fields);
  const SentenceSettings sentences = load_sentence_settings(folder);
  write_sentence_settings(sentences, fields);
  fields.set(companions_key, companions_revision);
  load_folder_assets(folder, log, [&](const Spec& spec, const TextAssets& assets) {
    Exporter exporter(spec, folder.string(), config.vocabulary, fields);
    exporter.add_tokens();
    exporter.add_rules(family_of(config).gguf.ranked_merges);
    exporter.add_special_ids(assets);
    add_chat_templates(assets, fields);
    if (!config.reranks()) return;
    sentences.pairs_are_chats ? add_rerank_template(assets, sentences, fields)
                              : exporter.add_pair();
  });
}

}  // namespace tenon
