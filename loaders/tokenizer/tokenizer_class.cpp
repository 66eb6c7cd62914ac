#include "loaders/tokenizer/tokenizer_class.hpp"

#include <algorithm>

#include "core/models/family.hpp"
#include "loaders/tokenizer/bert_steps.hpp"
#include "loaders/tokenizer/gguf_tokenizer.hpp"
#include "loaders/tokenizer/pre_tokenizer_names.hpp"

namespace tenon {
namespace {

using Spec = TokenizerSpec;
using Prefix = Spec::MarkSpaces::Prefix;

/// As in transformers, the outer model type decides, and not that of a `text_config`.
HfTokenizer tokenizer_of(const JsonDocument& config) {
  const auto name = config["model_type"].find<std::string_view>().value_or("");
  for (const ModelFamily& family : model_families()) {
    const HfFormat& hf = family.hf;
    const auto type = std::ranges::find(hf.model_types, name, &HfModelType::name);
    if (type != hf.model_types.end()) return type->tokenizer.value_or(hf.tokenizer);
    if (std::ranges::count(hf.tokenizer_also_for, name) > 0) return hf.tokenizer;
  }
  return {};
}

/// Without "Fast". Empty for the classes that take tokenizer.json as it is.
std::string_view class_of(const JsonDocument& options, const HfTokenizer& tokenizer) {
  if (tokenizer.ignores_class) return "";
  std::string_view name = options["tokenizer_class"].find<std::string_view>().value_or("");
  if (name.ends_with("Fast")) name.remove_suffix(4);
  if (name == "PreTrainedTokenizer" || name == "TokenizersBackend") return "";
  return name.empty() ? tokenizer.default_class : name;
}

void apply_bert(const JsonDocument& options, Spec& spec) {
  const bool lowers = options["do_lower_case"].find<bool>().value_or(true);
  spec.normalizer.clear();
  spec.pre_tokenizer.clear();
  add_bert_normalizer(
      {.lowers = lowers,
       .strips_accents = options["strip_accents"].find<bool>().value_or(lowers),
       .parts_ideographs = options["tokenize_chinese_chars"].find<bool>().value_or(true)},
      spec);
  add_bert_pre_tokenizer(spec);
}

/// With `legacy`, a space also goes after each added token.
void apply_llama(const JsonDocument& options, Spec& spec) {
  const bool adds_space = options["add_prefix_space"].find<bool>().value_or(true);
  const Prefix where = options["legacy"].is_off() ? Prefix::first_word : Prefix::every_word;
  spec.normalizer.clear();
  spec.pre_tokenizer = {
      Spec::MarkSpaces{std::string(space_mark), adds_space ? where : Prefix::never}};
  spec.drops_leading_space = adds_space;
}

/// It keeps the character map of tokenizer.json, and no other step.
void apply_xlm_roberta(const JsonDocument& options, Spec& spec) {
  const bool adds_space = options["add_prefix_space"].find<bool>().value_or(true);
  std::erase_if(spec.normalizer,
                [](auto& step) { return !std::holds_alternative<Spec::Precompiled>(step); });
  spec.pre_tokenizer = unigram_words(adds_space, true);
  spec.drops_leading_space = adds_space;
}

void set_byte_level_prefix(bool adds_space, Spec& spec) {
  auto& steps = spec.pre_tokenizer;
  std::erase_if(steps, [](auto& step) { return std::holds_alternative<Spec::MarkSpaces>(step); });
  if (!adds_space) return;
  // The space belongs to the ByteLevel step, whose own pattern is GPT-2's.
  const Spec::SplitStep own_pattern = Spec::Split{{std::string(gpt2_word_pattern)}};
  const bool has_pattern = !steps.empty() && steps.back() == own_pattern;
  steps.emplace(steps.end() - (has_pattern ? 1 : 0), Spec::MarkSpaces{" ", Prefix::every_word});
}

}  // namespace

void apply_tokenizer_class(const JsonDocument& options, const JsonDocument& config, Spec& spec) {
  if (const JsonField splits = options["split_special_tokens"]; !splits.is_off())
    splits.reject(ErrorKind::unsupported, "is true, which is not supported");
  const HfTokenizer tokenizer = tokenizer_of(config);
  const std::string_view name = class_of(options, tokenizer);
  switch (spec.alphabet) {
    case Spec::Alphabet::word_pieces:
      if (!name.empty()) apply_bert(options, spec);
      break;
    case Spec::Alphabet::characters:
      if (name == "LlamaTokenizer") apply_llama(options, spec);
      if (name == "XLMRobertaTokenizer") apply_xlm_roberta(options, spec);
      break;
    case Spec::Alphabet::bytes:
      if (const auto adds_space = options["add_prefix_space"].find<bool>();
          adds_space &&
          (name == "GPT2Tokenizer" || name == "Qwen2Tokenizer" || name == "RobertaTokenizer")) {
        set_byte_level_prefix(*adds_space, spec);
      }
      // Some of Mistral's tokenizer.json files were published with another model's pattern.
      if (!options["fix_mistral_regex"].is_off() && tokenizer.has_regex_fix &&
          !spec.pre_tokenizer.empty()) {
        spec.pre_tokenizer.front() = Spec::Split{{std::string(tekken_words)}};
      }
  }
}

}  // namespace tenon
