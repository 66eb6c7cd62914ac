// What follows the transformer in an embedding model or a reranker, as a folder states it.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "core/models/checkpoint.hpp"
#include "loaders/files/stored_tensor.hpp"
#include "loaders/metadata/config_reader.hpp"

namespace tenon {

/// By sentence-transformers' modules. Nothing if the folder has none that pools or scores.
std::optional<EmbeddingConfig> read_pooling_config(const std::filesystem::path& folder);

/// For an encoder without such modules: a reranker if config.json names a sequence classifier, and
/// else the mean, which sentence-transformers gives it.
EmbeddingConfig read_encoder_head(const ConfigReader& config);

/// The weights of the Dense modules, each named by its role.
std::vector<StoredTensor> read_dense_modules(const std::filesystem::path& folder);

/// If the folder has a LogitScore module, keeps only the rows of the language model's head that it
/// reads, as the classifier.
void keep_answer_rows(const std::filesystem::path& folder, Checkpoint& checkpoint);

}  // namespace tenon
