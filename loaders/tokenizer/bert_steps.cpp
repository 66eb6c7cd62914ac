#include "loaders/tokenizer/bert_steps.hpp"

#include <fmt/format.h>

namespace tenon {
namespace {

using Spec = TokenizerSpec;

constexpr std::string_view ideograph =
    R"([\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2B81F})"
    R"(\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}])";

}  // namespace

void add_bert_normalizer(BertNormalizer options, Spec& spec) {
  const auto replace = [&](std::string pattern, const char* replacement) {
    spec.normalizer.emplace_back(Spec::Replace{{std::move(pattern)}, replacement});
  };
  if (options.cleans) {
    replace(R"((?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\x{FFFD}])", "");
    replace(R"(\s)", " ");
  }
  if (options.parts_ideographs) replace(fmt::format("(?={0})|(?<={0})", ideograph), " ");
  if (options.strips_accents) {
    spec.normalizer.emplace_back(Spec::UnicodeForm::nfd);
    replace(R"(\p{Mn})", "");
  }
  if (options.lowers) spec.normalizer.emplace_back(Spec::Lowercase{});
}

Spec::Split split_at_white_space() { return {{R"(\s+)"}, Spec::Split::Behavior::removed}; }

void add_bert_pre_tokenizer(Spec& spec) {
  spec.pre_tokenizer.emplace_back(split_at_white_space());
  spec.pre_tokenizer.emplace_back(Spec::Split{{std::string(punctuation_pattern)}});
}

}  // namespace tenon
