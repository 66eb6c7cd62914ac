#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/models/model_config.hpp"
#include "loaders/adapter/head_order.hpp"
#include "loaders/files/stored_tensor.hpp"
#include "loaders/model/tensor_names.hpp"

namespace tenon {

/// An adapter as its file has it, in the same terms for both formats.
struct StoredAdapter {
  struct Target {
    std::optional<StoredTensor> down;
    std::optional<StoredTensor> up;
    double scale = 1;
  };

  NamingScheme naming;
  HeadOrder order;

  // Both by the name that the matrix has in a model of this format.
  std::map<std::string, Target> targets;
  std::map<std::string, StoredTensor> base_copies;  ///< Of matrices that training left alone.
};

StoredAdapter read_peft_adapter(const std::filesystem::path& folder, const NamingScheme& naming);

StoredAdapter read_gguf_adapter(const std::filesystem::path& path, const ModelConfig& base);

}  // namespace tenon
