#include "loaders/tokenizer/post_processor.hpp"

#include <algorithm>

namespace tenon {
namespace {

constexpr size_t max_template_tokens = 64;

/// A TemplateProcessing's list, cut at its texts.
struct TemplateParts {
  std::vector<std::vector<TokenId>> gaps{1};  ///< Before, between and after the texts.
  std::string texts;                          ///< Their names: "A", or "AB".
  std::vector<int32_t> types;                 ///< Of each added token and each text.
};

TemplateParts read_template(JsonField step, std::string_view name) {
  TemplateParts parts;
  step[name].for_each_element([&](JsonField item) {
    const JsonField text = item["Sequence"];
    const auto type = (text ? text : item["SpecialToken"])["type_id"].find<int32_t>().value_or(0);
    if (text) {
      parts.texts += text["id"].find<std::string_view>().value_or("?");
      parts.gaps.emplace_back();
      parts.types.push_back(type);
    } else {
      const auto token = item["SpecialToken"]["id"].get<std::string_view>();
      const JsonField ids = step["special_tokens"][token]["ids"];
      if (!ids) ids.reject(ErrorKind::invalid_file, "is missing");
      ids.for_each_element([&](JsonField id) {
        parts.gaps.back().push_back(id.get<TokenId>());
        parts.types.push_back(type);
      });
    }
    if (parts.types.size() > max_template_tokens + parts.texts.size()) {
      step[name].reject(ErrorKind::unsupported,
                        fmt::format("adds over {} tokens", max_template_tokens));
    }
  });
  return parts;
}

std::optional<PairTemplate> as_pair(const TemplateParts& pair, const TemplateParts& single) {
  if (pair.texts != "AB" || pair.gaps[0] != single.gaps[0] || pair.gaps[2] != single.gaps[1]) {
    return std::nullopt;
  }
  const bool has_types = pair.types.back() != 0;
  std::vector<int32_t> usual(pair.gaps[0].size() + 1 + pair.gaps[1].size());
  usual.resize(pair.types.size(), has_types ? 1 : 0);
  if (pair.types != usual) return std::nullopt;
  return PairTemplate{pair.gaps[1], has_types};
}

}  // namespace

void read_post_processor(JsonField step, TokenizerSpec& spec) {
  const auto type = step["type"].get<std::string_view>();
  if (type == "ByteLevel") return;  // It changes offsets, and no id.
  const bool is_first = spec.prefix.empty() && spec.suffix.empty();
  if (type == "BertProcessing" || type == "RobertaProcessing") {
    const auto separator = step["sep"][1].get<TokenId>();
    spec.prefix.insert(spec.prefix.begin(), step["cls"][1].get<TokenId>());
    spec.suffix.push_back(separator);
    spec.pair = type == "BertProcessing" ? PairTemplate{{separator}}
                                         : PairTemplate{{separator, separator}, false};
  } else if (type == "TemplateProcessing") {
    const TemplateParts single = read_template(step, "single");
    if (single.gaps.size() != 2) {
      step["single"].reject(ErrorKind::unsupported, "must hold the text exactly once");
    }
    spec.prefix.insert(spec.prefix.begin(), single.gaps[0].begin(), single.gaps[0].end());
    spec.suffix.insert(spec.suffix.end(), single.gaps[1].begin(), single.gaps[1].end());
    spec.pair = as_pair(read_template(step, "pair"), single);
  } else {
    step["type"].reject(ErrorKind::unsupported,
                        fmt::format("is '{}', which is not supported", type));
  }
  if (!is_first) spec.pair.reset();
  if (spec.prefix.size() + spec.suffix.size() > max_template_tokens) {
    step.reject(ErrorKind::unsupported, fmt::format("adds over {} tokens", max_template_tokens));
  }
}

}  // namespace tenon
