// A model of plugins/cpu/isa/amx_tiles.hpp, from the definitions in Intel's manual. No emulator
// runs AMX under Linux.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

namespace tenon::cpu::isa {

class Tiles {
 public:
  static bool ask_permission() { return is_permitted_ = true; }

  Tiles() {
    if (!is_permitted_ || is_configured_) std::abort();
    is_configured_ = true;
  }
  Tiles(const Tiles&) = delete;
  Tiles& operator=(const Tiles&) = delete;
  ~Tiles() { is_configured_ = false; }

  template <int Tile>
  static void zero() {
    tile(Tile) = {};
  }

  template <int Tile>
  static void load(const void* from, size_t stride) {
    for (size_t row = 0; row < rows; ++row)
      std::memcpy(tile(Tile)[row].data(), static_cast<const char*>(from) + row * stride, row_bytes);
  }

  template <int Tile>
  static void store(void* to, size_t stride) {
    for (size_t row = 0; row < rows; ++row)
      std::memcpy(static_cast<char*>(to) + row * stride, tile(Tile)[row].data(), row_bytes);
  }

  template <int Sums, int A, int B, bool IsBSigned>
  static void multiply() {
    static_assert(Sums != A && Sums != B && A != B);
    add_products(tile(Sums), tile(A), tile(B), IsBSigned);
  }

 private:
  static constexpr size_t rows = 16, row_bytes = 64;
  using Contents = std::array<std::array<uint8_t, row_bytes>, rows>;

  static Contents& tile(size_t index) {
    if (!is_configured_) std::abort();
    thread_local std::array<Contents, 8> tiles;
    return tiles.at(index);
  }

  [[gnu::noinline]] static void add_products(Contents& sums, const Contents& a, const Contents& b,
                                             bool is_b_signed) {
    static std::once_flag said;
    std::call_once(said, [] { std::puts("the tiles are in use"); });
    for (size_t row = 0; row < rows; ++row) {
      std::array<uint32_t, row_bytes / 4> totals{};
      std::memcpy(totals.data(), sums[row].data(), row_bytes);
      for (size_t k = 0; k < row_bytes; ++k) {
        for (size_t lane = 0; lane < totals.size(); ++lane) {
          const uint8_t weight = b[k / 4][4 * lane + k % 4];
          totals[lane] +=
              static_cast<int8_t>(a[row][k]) * (is_b_signed ? static_cast<int8_t>(weight) : weight);
        }
      }
      std::memcpy(sums[row].data(), totals.data(), row_bytes);
    }
  }

  static inline bool is_permitted_ = false;
  static inline thread_local bool is_configured_ = false;
};

}  // namespace tenon::cpu::isa
