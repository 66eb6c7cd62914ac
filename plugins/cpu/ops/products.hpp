#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "matrix.hpp"

namespace tenon::cpu {

/// Computes several products across the team, with no barrier. Their pieces are ordered by NUMA
/// node, as the team is, so a thread's own share reads the memory beside it.
///
/// `ends` is this thread's own, with an element for each node and product.
inline void multiply_all(const plugin::Call& call, std::span<const Product> products,
                         uint32_t numa_nodes, uint32_t* ends) {
  uint32_t pieces = 0;
  uint32_t* last = ends;
  for (uint32_t node = 0; node < numa_nodes; ++node) {
    for (const Product& product : products) {
      pieces += product.matrix->piece_count(node, product.y.count);
      *last++ = pieces;
    }
  }
  call.distribute(pieces, [&](uint32_t piece) {
    const auto at = static_cast<size_t>(std::upper_bound(ends, last, piece) - ends);
    const Product& product = products[at % products.size()];
    product.matrix->multiply(product, at / products.size(), at == 0 ? piece : piece - ends[at - 1]);
  });
}

}  // namespace tenon::cpu
