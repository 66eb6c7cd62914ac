#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "core/models/model_builder.hpp"

namespace tenon {

/// How one layer hashes the latest tokens to rows of its table.
struct NgramHash {
  std::vector<uint64_t> multipliers;  ///< For each token, from the latest back.
  std::vector<uint64_t> offsets;      ///< For each head, its first row in the table,
  std::vector<uint64_t> sizes;        ///< and its number of rows.
};

/// What Qwen4 adds to Qwen3.5, whose DeltaConfig it has too.
struct Qwen4Config {
  bool has_sigmoid_gate = false;  ///< After the delta net, in place of SiLU.

  // Gated residuals: several streams, which each block reads through a low-rank gate.
  uint32_t streams = 0;
  uint32_t gate_rank = 0;

  // Qwen Sparse Attention (QSA): an indexer picks blocks of tokens by the mean of their keys.
  uint32_t index_heads = 0;
  uint32_t index_dim = 0;
  uint32_t index_budget = 0;  ///< In tokens.
  uint32_t index_block = 0;

  // Per-layer embeddings (PLE) of hashed n-grams.
  std::map<uint32_t, NgramHash> ngram_layers;
  uint32_t ngram_size = 0;
  uint32_t heads_per_ngram = 0;
  uint32_t ngram_row_dim = 0;
  uint32_t ngram_taps = 0;
  uint32_t end_token = 0;  ///< No n-gram reaches back past it.

  uint32_t ngram_heads() const { return (ngram_size - 1) * heads_per_ngram; }
};

Operand build_qwen4(ModelBuilder& m);

/// Each row's n-gram embeddings, side by side. The table stays on disk.
Operand look_up_ngrams(ModelBuilder& m, uint32_t layer);

}  // namespace tenon
