#pragma once

#include <optional>

#include "core/models/model_config.hpp"
#include "loaders/gguf/gguf_file.hpp"
#include "loaders/metadata/config_reader.hpp"

namespace tenon {

/// The `pooling_type` of a reranker. Those of EmbeddingConfig::Pooling count from 1.
inline constexpr uint32_t rank_pooling = 4;

/// What follows the transformer, if the file is an embedding model or a reranker.
std::optional<EmbeddingConfig> read_gguf_pooling(const GgufFile& file, const ConfigReader& settings,
                                                 bool is_encoder);

}  // namespace tenon
