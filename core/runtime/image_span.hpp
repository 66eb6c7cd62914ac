#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include <tenon/abi/step.h>

namespace tenon {

/// A row's position on each axis of M-RoPE.
using Coordinates = std::array<uint32_t, TENON_AXES>;

/// Consecutive rows of a sequence that stand for an image, or a part of one, and not for tokens.
struct ImageSpan {
  uint32_t first = 0;  ///< Its first position in the sequence.
  uint32_t count = 0;

  /// Its rows fill a grid of this width, line by line, in squares of `block` x `block`.
  uint32_t width = 1;
  uint32_t block = 1;
  uint32_t origin = 0;  ///< The coordinate of its first row, on every axis.
  uint32_t token = 0;   ///< What each of its rows has, for ops that look one up.

  /// Packed rows, for a stage with an image input. Only a step that has some of them needs them.
  std::span<const float> features;

  uint32_t end() const { return first + count; }

  /// Of a position in the span, or in the text between it and the next.
  Coordinates coordinates_at(uint32_t position) const {
    if (position >= end()) {
      const uint32_t own = origin + std::max(width, count / width) + (position - end());
      return {own, own, own};
    }
    const uint32_t square = (position - first) / (block * block);
    const uint32_t within = (position - first) % (block * block);
    const uint32_t across = width / block;
    return {origin, origin + square / across * block + within / block,
            origin + square % across * block + within % block};
  }
};

/// The last of a sequence's spans that begins at or before `position`, or null.
inline const ImageSpan* span_up_to(std::span<const ImageSpan> spans, uint32_t position) {
  const auto next = std::ranges::upper_bound(spans, position, {}, &ImageSpan::first);
  return next == spans.begin() ? nullptr : &next[-1];
}

}  // namespace tenon
