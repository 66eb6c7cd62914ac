#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "core/engine/model.hpp"

namespace tenon::testing {

/// A seeded random Qwen3 in memory: two layers, the second with a window of 40; 256 wide, so that
/// every encoding fits; a vocabulary of 100 with a tied head; a context of 600.
Checkpoint tiny_checkpoint(std::string_view encoding = "f32");

std::vector<TokenId> random_tokens(size_t count, uint32_t seed);

/// The logits at every position of one sequence, computed `chunk` rows at a time.
std::vector<float> all_logits(Model& model, std::span<const TokenId> tokens, size_t chunk);

/// Whether two lists of logits are finite, and equal to the last bit.
bool same_bits(std::span<const float> a, std::span<const float> b);

}  // namespace tenon::testing
