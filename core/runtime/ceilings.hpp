#pragma once

namespace tenon {

class ThreadPool;

/// The roofline of this machine: peak memory bandwidth and arithmetic, with its best instructions.
/// The host measures it, so that a plugin is not judged by its own code.
struct Ceilings {
  double bytes_per_s = 0;  ///< Read from memory, past the caches.
  double int8_multiply_adds_per_s = 0;
  double f32_multiply_adds_per_s = 0;
};

/// Takes the whole pool for about a second, and 1 GiB of memory or 32 MiB a thread.
Ceilings measure_ceilings(ThreadPool& threads);

}  // namespace tenon
