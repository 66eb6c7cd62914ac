#pragma once

#include <span>
#include <string_view>

#include "core/models/checkpoint.hpp"
#include "loaders/files/stored_tensor.hpp"

namespace tenon {

/// A name in a file and its role in a Checkpoint, both without ".weight" or ".bias". A '#' stands
/// for a layer's number.
struct TensorName {
  std::string_view stored;
  std::string_view role;
  bool transposed = false;  ///< The file has one row per input.
};

/// How one kind of file names its tensors.
struct NamingScheme {
  std::span<const TensorName> names;
  std::span<const std::string_view> prefixes;  ///< The first that matches is dropped from a name.

  /// Tensors that are no weights of the language model, by whole dot-separated parts of their
  /// names.
  std::span<const std::string_view> spare;
};

/// Keys a file's tensors by role, and drops the spare ones. Fails for any other name, and for types
/// that have no encoding, naming all of those at once.
decltype(Checkpoint::tensors) assign_roles(std::span<const StoredTensor> stored,
                                           const NamingScheme& scheme, std::string_view source);

}  // namespace tenon
