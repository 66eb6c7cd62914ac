#include "loaders/convert/gguf_layout.hpp"

#include <algorithm>
#include <utility>

#include "core/models/family.hpp"
#include "core/models/matrix.hpp"
#include "core/quantize/float_rows.hpp"
#include "core/support/error.hpp"
#include "loaders/adapter/factors.hpp"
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
  Tensor whole = parts.front();
  whole.rows *= parts.size();
  whole.read = [parts = std::move(parts)](size_t row, std::span<std::byte> out) {
    const size_t height = parts.front().rows;
    const size_t row_bytes = parts.front().row_bytes();
    while (!out.empty()) {
      const size_t rows = std::min(height - row % height, out.size() / row_bytes);
      parts.at(row / height).read(row % height, out.first(rows * row_bytes));
      out = out.subspan(rows * row_bytes);
      row += rows;
    }
  };
  return whole;
}

/// Leaves one stack each of gates, ups and downs. `prefix` ends in "experts.".
void stack_experts(Tensors& tensors, const std::string& prefix, const ExpertConfig& experts) {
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
  const std::string role = key.substr(0, key.rfind('.'));
  const auto outputs_of = [&](std::string_view matrix) {
    return shuffles_for(matrix, {}, target).outputs;
  };
  if (role.ends_with(".delta_filter")) {
    const Tensor by_tap = reshaped(tensor, tensor.columns / target.delta.taps);
    return reshaped(with_columns_shuffled(by_tap, outputs_of(".delta_qkv")), tensor.columns);
  }
  if (role.ends_with(".delta_decay"))
    return with_columns_shuffled(tensor, outputs_of(".delta_alpha"));
  if (key.ends_with(".bias")) return with_columns_shuffled(tensor, outputs_of(role));
  const Shuffles shuffles = shuffles_for(role, {}, target);
  return with_columns_shuffled(with_rows_shuffled(tensor, shuffles.outputs), shuffles.inputs);
}

std::string gguf_name(const std::string& key, const Tensor& tensor, const Checkpoint& checkpoint) {
  const size_t dot = key.rfind('.');
  const std::optional<std::string> stem =
      stored_name_of(key.substr(0, dot), gguf_naming(checkpoint.config));
  if (!stem)
    fail(ErrorKind::unsupported, "{}: GGUF has no place for the tensor {}", checkpoint.source,
         tensor.name);
  if (stem->ends_with(".ssm_a"))
    return key.ends_with(".bias") ? stem->substr(0, stem->size() - 1) + "dt.bias" : *stem;
  return stem->ends_with(".scale") ? *stem : *stem + key.substr(dot);
}

}  // namespace

Checkpoint in_gguf_layout(Checkpoint from_folder) {
  ModelConfig& config = from_folder.config;
  config.rope.adjacent_pairs = family_of(config).gguf.adjacent_pairs;
  if (config.sliding) config.sliding->rope.adjacent_pairs = config.rope.adjacent_pairs;
  config.delta.tiled = config.delta.key_heads > 0;
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    stack_experts(from_folder.tensors, fmt::format("layers.{}.experts.", layer), config.experts);
  }
  for (auto& [key, tensor] : from_folder.tensors) {
    std::string name = gguf_name(key, tensor, from_folder);
    tensor = with_heads_ordered(key, tensor, config);
    tensor.name = std::move(name);
  }
  return from_folder;
}

}  // namespace tenon
