// Loops that do nothing but read, or multiply and add, as fast as this processor can.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tenon {

struct MultiplyLoop {
  void (*run)(uint32_t rounds);
  double multiply_adds_per_round;
};

MultiplyLoop int8_peak_loop();
MultiplyLoop f32_peak_loop();

/// Reads at `streams` places at once. Each is aligned to 64 bytes, and gets a multiple of 64.
void read_at_peak(const std::byte* data, size_t bytes, size_t streams);

}  // namespace tenon
