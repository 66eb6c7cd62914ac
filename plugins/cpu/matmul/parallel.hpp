#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "matmul/matrix.hpp"

namespace tenon::cpu {

/// Runs several matmuls as one parallel loop, with no barrier. Their pieces are ordered by NUMA
/// node, as the threads are, so a thread's own share reads local memory.
///
/// `ends` is this thread's scratch, with an element for each node and matmul.
inline void run_matmuls(const plugin::Call& call, std::span<const Matmul> matmuls,
                        uint32_t numa_nodes, uint32_t* ends) {
  uint32_t pieces = 0;
  uint32_t* last = ends;
  for (uint32_t node = 0; node < numa_nodes; ++node) {
    for (const Matmul& matmul : matmuls) {
      pieces += matmul.matrix->piece_count(node, matmul.y.count);
      *last++ = pieces;
    }
  }
  call.distribute(pieces, [&](uint32_t piece) {
    const auto at = static_cast<size_t>(std::upper_bound(ends, last, piece) - ends);
    const Matmul& matmul = matmuls[at % matmuls.size()];
    matmul.matrix->multiply(matmul, at / matmuls.size(), at == 0 ? piece : piece - ends[at - 1]);
  });
}

}  // namespace tenon::cpu
