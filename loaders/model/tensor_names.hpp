#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/models/checkpoint.hpp"
#include "loaders/files/stored_tensor.hpp"
#include "loaders/model/tensor_readers.hpp"

namespace tenon {

/// How one kind of file names the tensors of one family.
struct NamingScheme {
  std::span<const TensorName> own_names;  ///< These win over the usual ones.
  std::span<const TensorName> usual_names;
  std::span<const std::string_view> own_prefixes;
  std::span<const std::string_view> prefixes;  ///< The first that matches is dropped from a name.

  /// Tensors that are no weights of the language model, by whole dot-separated parts of their
  /// names.
  std::span<const std::string_view> own_spare;
  std::span<const std::string_view> usual_spare;
  std::span<const std::string_view>
      spare_head;  ///< A classifier's, in a model that does not rerank.

  /// If there are any, a tensor that has none of these in its name is spare too.
  std::span<const std::string_view> wanted;

  float gain_offset = 0;  ///< Added to each tensor in the form of a gain.

  /// Of the single numbers that a matrix may have beside its ".weight", such as ".scale".
  std::span<const std::string_view> scalar_endings;
  std::string_view inner_module;  ///< Dropped from the end of a matrix's name: ".linear".

  /// If set, it decides between TensorForm's stack and transposed_stack.
  std::function<bool(std::string_view role, std::span<const uint64_t> shape)> is_stack_transposed;
};

NamingScheme hf_naming(const ModelConfig& config);
NamingScheme gguf_naming(const ModelConfig& config);

bool is_spare(std::string_view name, const NamingScheme& scheme);

/// The key that a tensor of this name has in a Checkpoint: "layers.3.query.weight".
std::optional<std::string> role_of(std::string_view name, const NamingScheme& scheme);

/// The reverse of role_of().
std::optional<std::string> stored_name_of(std::string_view key, const NamingScheme& scheme);

/// How a file holds the tensor that has this key in a Checkpoint.
TensorForm form_of(std::string_view key, const NamingScheme& scheme);

/// Keys a file's tensors by role, and drops the spare ones. Fails for any other name, and for types
/// that have no encoding, naming all of those at once.
decltype(Checkpoint::tensors) assign_roles(std::span<const StoredTensor> stored,
                                           const NamingScheme& scheme, std::string_view source);

}  // namespace tenon
