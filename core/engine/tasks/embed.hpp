#pragma once

#include <functional>
#include <memory>
#include <span>

#include "core/engine/tasks/task.hpp"
#include "core/models/pooled_head.hpp"

namespace tenon {

struct EmbedOptions {
  EmbeddingConfig config;
  size_t first_row = 0;   ///< Rows before it hold an instruction that the model does not pool.
  size_t dimensions = 0;  ///< Kept after normalization, as by sentence-transformers. 0 for all.
  std::shared_ptr<const PooledHead> head;  ///< May be null.
  bool gives_logit = false;                ///< If not, a reranker gives the sigmoid of that.
  std::function<void(std::span<const float> vector)> on_vector;
};

/// Pools the prompt's hidden states into one embedding, or for a reranker, into one score.
std::unique_ptr<Task> make_embed_task(EmbedOptions options);

}  // namespace tenon
