// What packed_matrix.hpp needs from a weight format.
//
// A matrix is cut into strips of `strip_rows` rows, one row to a lane, and each strip into blocks
// of `block_columns` columns. So no sum ever crosses lanes, and the vector width changes no result.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tenon::cpu {

template <class F>
concept Format = requires(typename F::Packed packed, typename F::Unpacked unpacked,
                          typename F::Input input, const std::byte* source, float* floats) {
  { F::encoding } -> std::convertible_to<std::string_view>;
  { F::precision } -> std::convertible_to<const char*>;
  { F::strip_rows + F::block_columns + F::tile_rows } -> std::convertible_to<uint32_t>;

  // Packed: one block of one strip, at its size on disk. pack() stores a row's part of it, which
  // has that many columns and `source_bytes` if it is whole. decode() gives that part back.
  { F::source_bytes } -> std::convertible_to<size_t>;
  packed.pack(uint32_t{}, source, F::block_columns);
  packed.decode(uint32_t{}, floats);

  // Unpacked: the same, widened once for use with many rows of activations.
  unpacked.unpack(packed);

  // Input: one block of one row of activations, as the kernel wants it.
  input.prepare(floats, F::block_columns);

  // Adds one block's results for up to `tile_rows` inputs to sums[inputs, strip_rows]. Both forms
  // give the same bits. The first also prefetches one packed block, from the given address.
  F::template accumulate<1>(packed, &input, floats, source);
  F::template accumulate<1>(unpacked, &input, floats);
};

}  // namespace tenon::cpu
