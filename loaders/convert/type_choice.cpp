#include "loaders/convert/type_choice.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>
#include <utility>

#include <fnmatch.h>

#include "core/quantize/encode.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

using Weight = GgufContent::Weight;

bool has(std::string_view name, std::string_view part) {
  return name.find(part) != std::string_view::npos;
}

bool is_matrix(const Weight& weight) {
  const std::string& name = weight.rows.name;
  return weight.shape.size() > 1 && weight.rows.rows > 1 && name.ends_with(".weight") &&
         !has(name, "norm") && !has(name, "conv1d") && !has(name, "shortconv.conv.");
}

/// Small matrices whose errors would change which experts run, or reach every layer or the
/// result itself.
bool stays_exact(std::string_view name) {
  constexpr auto parts = std::to_array<std::string_view>(
      {"ffn_gate_inp", "position_embd", "token_types", "per_layer_model_proj", "attn_rel_b", "_fn.",
       "_ape.", "indexer.proj", "_conv.", "_clip.", "_query.", "_ctrl_"});
  return name.starts_with("cls.") || name.starts_with("dense_") ||
         std::ranges::any_of(parts, [&](std::string_view part) { return has(name, part); });
}

MatrixKind kind_of(std::string_view name, const GgufContent& content) {
  using enum MatrixKind;
  if (name == "output.weight" ||
      (name == "token_embd.weight" && content.find("output.weight") == nullptr))
    return head;
  if (has(name, ".attn_v.") || has(name, ".attn_qkv.")) return value;
  if (has(name, ".attn_k.")) return key;
  if (has(name, ".attn_output.")) return attention_output;
  return has(name, ".ffn_down") ? down : other;
}

class Chooser {
 public:
  Chooser(const GgufContent& content, const QuantizeRecipe& recipe)
      : content_(content), recipe_(recipe) {}

  const Encoding& choose(const Weight& weight) {
    const Tensor& tensor = weight.rows;
    if (find_integer_encoding(tensor.encoding->name) != nullptr) return *tensor.encoding;
    if (!is_matrix(weight)) return f32_encoding();
    if (const Encoding* named = overridden(tensor)) return *named;
    if (stays_exact(tensor.name)) return f32_encoding();
    const uint32_t layer =
        tensor.name.starts_with("blk.") ? std::strtoul(&tensor.name[4], nullptr, 10) : 0;
    const Encoding& wanted = recipe_.mix->encoding_for(
        kind_of(tensor.name, content_), layer, content_.config, !recipe_.importance.empty());
    // Such weights were trained in their encoding, so any other is larger or worse.
    if (tensor.encoding->name == "mxfp4" && wanted.block_weights > 1) return *tensor.encoding;
    const Encoding& fitting = fitting_encoding(wanted, tensor.columns);
    fallbacks_ += &fitting != &wanted ? 1 : 0;
    return fitting;
  }

  void report(const Log& log) const {
    for (const QuantizeRecipe::Override& rule : recipe_.overrides) {
      if (used_.contains(&rule)) continue;
      fail(ErrorKind::invalid_argument,
           "no matrix is named like '{}'; names are such as blk.0.ffn_down.weight", rule.pattern);
    }
    if (fallbacks_ > 0)
      log.warn(
          "the rows of {} matrices do not divide into the blocks of {}, so they get finer, larger "
          "types",
          fallbacks_, recipe_.mix->name);
  }

 private:
  const Encoding* overridden(const Tensor& tensor) {
    const Encoding* found = nullptr;
    for (const QuantizeRecipe::Override& rule : recipe_.overrides) {
      if (fnmatch(rule.pattern.c_str(), tensor.name.c_str(), 0) != 0) continue;
      if (stays_exact(tensor.name) && !stays_exact(rule.pattern)) continue;
      used_.insert(&rule);
      found = rule.encoding;
    }
    if (found != nullptr && tensor.columns % found->block_weights != 0) {
      fail(ErrorKind::invalid_argument, "{} has rows of {}, but {} comes in blocks of {}",
           tensor.name, tensor.columns, found->name, found->block_weights);
    }
    return found;
  }

  const GgufContent& content_;
  const QuantizeRecipe& recipe_;
  std::set<const QuantizeRecipe::Override*> used_;
  size_t fallbacks_ = 0;
};

}  // namespace

std::vector<GgufTensorEntry> choose_types(const GgufContent& content, const QuantizeRecipe& recipe,
                                          const Log& log) {
  Chooser chooser(content, recipe);
  std::vector<GgufTensorEntry> entries;
  size_t rounded_twice = 0;
  for (const Weight& weight : content.weights) {
    const Encoding& source = *weight.rows.encoding;
    const Encoding& chosen = chooser.choose(weight);
    entries.push_back({weight.rows.name, weight.shape, &chosen});
    if ((source.block_weights > 1 || source.is_grouped()) && chosen.block_weights > 1 &&
        &chosen != &source)
      ++rounded_twice;
  }
  chooser.report(log);
  const auto heeds = [](const GgufTensorEntry& entry) { return heeds_importance(*entry.encoding); };
  if (!recipe.importance.empty() && std::ranges::none_of(entries, heeds)) {
    fail(ErrorKind::invalid_argument,
         "an importance matrix is for types of 6 bits or fewer, but no matrix gets one");
  }
  if (rounded_twice > 0)
    log.warn(
        "{} matrices are quantized already; starting from the original weights would give a better "
        "model",
        rounded_twice);
  return entries;
}

}  // namespace tenon
