#pragma once

#include <string_view>

#include "core/models/model_config.hpp"
#include "core/models/shuffle.hpp"

namespace tenon {

/// The ways in which GGUF's converter rearranges heads. Hugging Face files have neither.
struct HeadOrder {
  bool adjacent_pairs = false;       ///< As in RopeConfig.
  bool has_gguf_head_order = false;  ///< As in ModelConfig.
};

/// What brings a tensor from the order `from` into that of `base`. `role` is without ".weight".
Shuffles shuffles_for(std::string_view role, HeadOrder from, const ModelConfig& base);

}  // namespace tenon
