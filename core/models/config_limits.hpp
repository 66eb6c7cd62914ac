#pragma once

#include <cstdint>

// The bounds on a model's settings. They are far beyond any published model, and small enough that
// the product of two sizes fits in 64 bits.

namespace tenon {

inline constexpr uint32_t max_layers = 1 << 12;
inline constexpr uint32_t max_heads = 1 << 12;
inline constexpr uint32_t max_head_dim = 1 << 12;
inline constexpr uint32_t max_experts = 1 << 12;
inline constexpr uint32_t max_taps = 64;
inline constexpr uint32_t max_width = 1 << 24;  ///< Vocabulary, hidden and intermediate sizes.
inline constexpr uint32_t max_positions = 1 << 30;
inline constexpr double min_epsilon = 1e-30;
inline constexpr double min_theta = 2;
inline constexpr double max_theta = 1e30;
inline constexpr double min_factor = 1e-6;  ///< For scales, caps and thresholds.
inline constexpr double max_factor = 1e9;

}  // namespace tenon
