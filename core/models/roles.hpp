// Renaming and replacing a checkpoint's tensors, for a family's hooks.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <fmt/core.h>

#include "core/models/checkpoint.hpp"
#include "core/support/error.hpp"

namespace tenon {

/// `key` ends in ".weight" or ".bias".
inline std::string layer_key(uint32_t layer, std::string_view key) {
  return fmt::format("layers.{}.{}", layer, key);
}

/// Removes a tensor, if there is one.
inline std::optional<Tensor> take_tensor(Checkpoint& checkpoint, const std::string& key) {
  auto entry = checkpoint.tensors.extract(key);
  return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
}

/// Fails if the key is taken.
inline void put_tensor(Checkpoint& checkpoint, const std::string& key, const Tensor& tensor) {
  const auto [other, is_new] = checkpoint.tensors.emplace(key, tensor);
  if (is_new) return;
  fail(ErrorKind::invalid_file, "{} holds both {} and {}, which are the same weight",
       checkpoint.source, other->second.name, tensor.name);
}

inline void move_tensor(Checkpoint& checkpoint, const std::string& from, const std::string& to) {
  if (const auto tensor = take_tensor(checkpoint, from)) put_tensor(checkpoint, to, *tensor);
}

}  // namespace tenon
