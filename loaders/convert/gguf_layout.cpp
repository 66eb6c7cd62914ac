#include "loaders/convert/gguf_layout.hpp"

#include <algorithm>
#include <utility>

#include "core/graph/float_rows.hpp"
#include "core/models/family.hpp"
#include "core/models/matrix.hpp"
#include "core/support/error.hpp"
#include "loaders/adapter/head_order.hpp"
#include "loaders/model/tensor_names.hpp"

namespace tenon {
namespace {

using Tensors = decltype(Checkpoint::tensors);

/// Concatenates matrices of one shape by rows.
Tensor stacked(std::vector<Tensor> parts) {
  const auto differs = [&](const Tensor& part) {
    return part.encoding != parts.front().encoding || part.encoding->is_grouped();
  };
  if (std::ranges::any_of(parts, differs)) std::ranges::transform(parts, parts.begin(), as_floats);
  return join_rows(std::move(parts));
}

/// Leaves a vector of scales for each stack that has any.
void stack_scales(Tensors& tensors, const std::string& prefix, uint32_t count) {
  for (const std::string_view role : {"gate", "up", "down"}) {
    std::vector<float> scales;
    for (uint32_t expert = 0; expert < count; ++expert) {
      const auto own = tensors.extract(fmt::format("{}{}.{}.scale", prefix, expert, role));
      if (!own) continue;
      scales.resize(count, 1);
      scales[expert] = read_floats(own.mapped()).front();
    }
    if (!scales.empty())
      tensors[fmt::format("{}{}.scale", prefix, role)] = tensor_from_floats(prefix, scales);
  }
  for (const char* joined : {"gate_up.scale", "interleaved.scale"}) {
    if (const auto both = tensors.extract(prefix + joined))
      tensors[prefix + "gate.scale"] = tensors[prefix + "up.scale"] = both.mapped();
  }
}

/// Leaves one stack each of gates, ups and downs. `prefix` ends in "experts.".
void stack_experts(Tensors& tensors, const std::string& prefix, const ExpertConfig& experts) {
  stack_scales(tensors, prefix, experts.count);
  for (const std::string_view ending : {"weight", "bias"}) {
    const auto key = [&](std::string_view role) {
      return fmt::format("{}{}.{}", prefix, role, ending);
    };
    for (const std::string_view role : {"gate", "up", "down"}) {
      std::vector<Tensor> parts;
      while (auto part = tensors.extract(key(fmt::format("{}.{}", parts.size(), role))))
        parts.push_back(std::move(part.mapped()));
      if (!parts.empty()) tensors[key(role)] = stacked(std::move(parts));
    }
    for (const auto& [joined, run] : {std::pair{"gate_up", experts.width}, {"interleaved", 1U}}) {
      const auto both = tensors.extract(key(joined));
      if (!both) continue;
      const bool is_bias = ending == "bias";
      const Matrix whole{"", is_bias ? reshaped(both.mapped(), 1) : both.mapped()};
      for (const auto& [role, which] : {std::pair{"gate", 0U}, {"up", 1U}}) {
        const Tensor half = whole.deinterleave(which, run).weight;
        tensors[key(role)] = is_bias ? reshaped(half, experts.width) : half;
      }
    }
  }
}

/// Reorders a tensor's heads from Hugging Face's order to that of `target`, which is GGUF's.
Tensor with_heads_ordered(const std::string& key, const Tensor& tensor, const ModelConfig& target) {
  const Shuffles shuffles = shuffles_for(key.substr(0, key.rfind('.')), {}, target);
  if (form_of(key, gguf_naming(target)) == TensorForm::filter) {
    const Tensor by_tap = reshaped(tensor, tensor.columns / target.conv_kernel);
    return reshaped(with_columns_shuffled(by_tap, shuffles.outputs), tensor.columns);
  }
  return with_shuffles(tensor, shuffles);
}

std::string gguf_name(const std::string& key, const Tensor& tensor, const Checkpoint& checkpoint) {
  if (auto name = stored_name_of(key, gguf_naming(checkpoint.config))) return std::move(*name);
  fail(ErrorKind::unsupported, "{}: GGUF has no place for the tensor {}", checkpoint.source,
       tensor.name);
}

}  // namespace

Checkpoint in_gguf_layout(Checkpoint from_folder) {
  ModelConfig& config = from_folder.config;
  config.rope.adjacent_pairs = family_of(config).gguf.adjacent_pairs;
  if (config.sliding) config.sliding->rope.adjacent_pairs = config.rope.adjacent_pairs;
  config.has_gguf_head_order = true;
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    stack_experts(from_folder.tensors, fmt::format("layers.{}.experts.", layer), config.experts);
  }
  if (const auto hook = family_of(config).gguf.before_writing) hook(from_folder);
  for (auto& [key, tensor] : from_folder.tensors) {
    std::string name = gguf_name(key, tensor, from_folder);
    tensor = with_heads_ordered(key, tensor, config);
    tensor.name = std::move(name);
  }
  return from_folder;
}

}  // namespace tenon
