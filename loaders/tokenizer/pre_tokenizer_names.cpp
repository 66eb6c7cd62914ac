#include "loaders/tokenizer/pre_tokenizer_names.hpp"

#include <algorithm>
#include <array>

#include "core/support/error.hpp"

namespace tenon {
namespace {

using Spec = TokenizerSpec;

// The word patterns, as the models' own tokenizer.json files have them.
constexpr std::string_view llama3_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view qwen2_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view qwen35_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
    R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view o200k_words =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kimi_words =
    R"([\p{Han}]+|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*)"
    R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]+)"
    R"([\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?)"
    R"(|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view one_digit = R"(\p{N})";

// DeepSeek's tokenizers cut by several patterns in turn, which hold their line ends unescaped.
constexpr std::string_view deepseek_letters =
    "\\s?[A-Za-z\u00B5\u00C0-\u00D6\u00D8-\u00F6\u00F8-\u01BA\u01BC-\u01BF\u01C4-\u0293\u0295-"
    "\u02AF\u0370-\u0373\u0376\u0377\u037B-\u037D\u037F\u0386\u0388-\u038A\u038C\u038E-\u03A1"
    "\u03A3-\u03F5\u03F7-\u0481\u048A-\u052F\u0531-\u0556\u10A0-\u10C5\u13A0-\u13F5\u13F8-\u13FD"
    "\u1C90-\u1CBA\u1CBD-\u1CBF\u1D00-\u1D2B\u1D6B-\u1D77\u1D79-\u1D9A\u1E00-\u1F15\u1F18-\u1F1D"
    "\u1F20-\u1F45\u1F48-\u1F4D\u1F50-\u1F57\u1F59\u1F5B\u1F5D\u1F5F-\u1F7D\u1F80-\u1FB4\u1FB6-"
    "\u1FBC\u1FBE\u1FC2-\u1FC4\u1FC6-\u1FCC\u1FD0-\u1FD3\u1FD6-\u1FDB\u1FE0-\u1FEC\u1FF2-\u1FF4"
    "\u1FF6-\u1FFC\u2102\u2107\u210A-\u2113\u2115\u2119-\u211D\u2124\u2126\u2128\u212A-\u212D"
    "\u212F-\u2134\u2139\u213C-\u213F\u2145-\u2149\u214E\u2183\u2184\u2C00-\u2C7B\u2C7E-\u2CE4"
    "\u2CEB-\u2CEE\u2CF2\u2CF3\uA640-\uA66D\uA680-\uA69B\uA722-\uA76F\uA771-\uA787\uA78B-\uA78E"
    "\uAB70-\uABBF\uFB00-\uFB06\uFB13-\uFB17\uFF21-\uFF3A\uFF41-\uFF5A\U00010400-\U0001044F"
    "\U000104B0-\U000104D3\U000104D8-\U000104FB\U00010C80-\U00010CB2\U00010CC0-\U00010CF2"
    "\U000118A0-\U000118DF\U0001E900-\U0001E943]+";
constexpr std::string_view deepseek_signs =
    "\\s?[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+";
constexpr std::string_view deepseek_asian_scripts = "[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+";
constexpr std::string_view deepseek3_han_and_kana = "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+";
constexpr std::string_view deepseek3_words =
    R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+)"
    "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+"
    R"(|\s+(?!\S)|\s+)";

struct NamedRules {
  std::array<std::string_view, 4> names;
  std::array<std::string_view, 6> patterns;  ///< Each cuts the pieces of the one before.
  bool nfc = false;
  bool ignore_merges = false;
  bool adds_bos = false;
};

constexpr std::array<NamedRules, 15> pre_tokenizers{{
    {.names = {"gpt-2", "roberta-bpe"}, .patterns = {gpt2_word_pattern}},
    {.names = {"olmo", "modern-bert"}, .patterns = {gpt2_word_pattern}, .nfc = true},
    {.names = {"smollm", "starcoder", "refact"}, .patterns = {one_digit, gpt2_word_pattern}},
    {.names = {"llama-bpe", "llama3", "llama-v3", "lfm2"},
     .patterns = {llama3_words},
     .ignore_merges = true,
     .adds_bos = true},
    {.names = {"smaug-bpe", "dbrx", "chatglm-bpe"}, .patterns = {llama3_words}},
    {.names = {"glm4"}, .patterns = {llama3_words}, .ignore_merges = true},
    {.names = {"qwen2", "deepseek-r1-qwen"}, .patterns = {qwen2_words}, .nfc = true},
    {.names = {"qwen35"}, .patterns = {qwen35_words}, .nfc = true},
    {.names = {"tekken", "pixtral"},
     .patterns = {tekken_words},
     .ignore_merges = true,
     .adds_bos = true},
    {.names = {"gpt-4o", "llama4", "inkling2"}, .patterns = {o200k_words}, .ignore_merges = true},
    {.names = {"minimax-m2"}, .patterns = {o200k_words}, .nfc = true},
    {.names = {"kimi-k2"}, .patterns = {kimi_words}, .ignore_merges = true},
    {.names = {"deepseek-llm"},
     .patterns = {"[\r\n]", deepseek_letters, deepseek_signs, R"(\s+$)", deepseek_asian_scripts,
                  one_digit}},
    {.names = {"deepseek-coder"},
     .patterns = {"[\r\n]", R"(\s?\p{L}+)", R"(\s?\p{P}+)", deepseek_asian_scripts, one_digit}},
    {.names = {"deepseek-v3", "joyai-llm"},
     .patterns = {R"(\p{N}{1,3})", deepseek3_han_and_kana, deepseek3_words}},
}};

std::vector<std::string_view> patterns_of(const NamedRules& rules) {
  return {rules.patterns.begin(), std::ranges::find(rules.patterns, "")};
}

const NamedRules* find_rules(std::string_view name) {
  const auto* found = std::ranges::find_if(pre_tokenizers, [&](const NamedRules& rules) {
    return std::ranges::count(rules.names, name) > 0;
  });
  return name.empty() || found == pre_tokenizers.end() ? nullptr : found;
}

[[noreturn]] void refuse_pre_tokenizer(std::string_view wanted, std::string_view source) {
  if (wanted.empty() || wanted == "default") {
    fail(ErrorKind::unsupported,
         "{} does not name its pre-tokenizer (tokenizer.ggml.pre); get a newer file, or "
         "convert the model again",
         source);
  }
  std::string known;
  for (const NamedRules& rules : pre_tokenizers) {
    for (const std::string_view name : rules.names) {
      if (!name.empty()) known.append(known.empty() ? "" : ", ").append(name);
    }
  }
  fail(ErrorKind::unsupported, "{}: the pre-tokenizer '{}' is not supported; these are: {}", source,
       wanted, known);
}

}  // namespace

std::optional<PreTokenizerName> name_pre_tokenizer(const Spec& spec) {
  bool adds_space = false;
  std::vector<std::string_view> patterns;
  for (const Spec::SplitStep& step : spec.pre_tokenizer) {
    const auto* split = std::get_if<Spec::Split>(&step);
    adds_space |= split == nullptr;
    if (split == nullptr) continue;
    // Keeping only the matches of a pattern that matches everywhere is the same as isolating them.
    if (split->behavior !=
        (split->invert ? Spec::Split::Behavior::removed : Spec::Split::Behavior::isolated))
      return std::nullopt;
    patterns.push_back(split->pattern.text);
  }
  const auto* form = spec.normalizer.size() == 1
                         ? std::get_if<Spec::UnicodeForm>(spec.normalizer.data())
                         : nullptr;
  const bool nfc = form != nullptr && *form == Spec::UnicodeForm::nfc;
  if (!nfc && !spec.normalizer.empty()) return std::nullopt;
  for (const NamedRules& rules : pre_tokenizers) {
    if (patterns_of(rules) == patterns && rules.nfc == nfc &&
        rules.ignore_merges == spec.ignore_merges)
      return PreTokenizerName{rules.names[0], adds_space};
  }
  return std::nullopt;
}

Spec byte_level_rules(const PreTokenizerName& pre, std::string_view source) {
  const NamedRules* rules = find_rules(pre.name);
  if (rules == nullptr) refuse_pre_tokenizer(pre.name, source);
  Spec spec{.alphabet = Spec::Alphabet::bytes, .ignore_merges = rules->ignore_merges};
  if (rules->nfc) spec.normalizer.emplace_back(Spec::UnicodeForm::nfc);
  auto& steps = spec.pre_tokenizer;
  for (const std::string_view pattern : patterns_of(*rules))
    steps.emplace_back(Spec::Split{{std::string(pattern)}});
  if (pre.adds_space)
    steps.emplace(steps.end() - 1, Spec::MarkSpaces{" ", Spec::MarkSpaces::Prefix::every_word});
  return spec;
}

bool adds_bos_by_default(std::string_view name) {
  const NamedRules* rules = find_rules(name);
  return rules != nullptr && rules->adds_bos;
}

}  // namespace tenon
