#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/engine/model/model.hpp"

namespace tenon::testing {

/// A seeded random Qwen3 in memory: two layers, the second with a window of 40; 256 wide, so that
/// every encoding fits; a vocabulary of 100 with a tied head; a context of 600.
Checkpoint tiny_checkpoint(std::string_view encoding = "f32");

/// The same with 6 experts in each layer, of which a row chooses 2, and a shared one.
Checkpoint tiny_moe_checkpoint(std::string_view encoding = "f32");

/// A Qwen3.5 of the same sizes: a delta net, attention without a window, and another delta net.
Checkpoint tiny_hybrid_checkpoint(std::string_view encoding = "f32");

/// Random factors for the head and for each matrix of a layer that is no expert's. The seed also
/// decides which of them it leaves out, and their ranks. Add it to `base.adapters`.
Adapter random_adapter(const Checkpoint& base, std::string name, uint32_t seed);

std::vector<TokenId> random_tokens(size_t count, uint32_t seed);

/// The logits at every position of one sequence, computed `chunk` rows at a time.
std::vector<float> all_logits(Model& model, std::span<const TokenId> tokens, size_t chunk);

/// Whether two lists of logits are finite, and equal to the last bit.
bool same_bits(std::span<const float> a, std::span<const float> b);

}  // namespace tenon::testing
