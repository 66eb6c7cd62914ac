// Intel's tile registers, each as 16 rows of 64 bytes. This is assembly because g++'s intrinsics do
// not say that they touch memory. tests/emulators/amx_model.hpp is a model of this file.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <sys/syscall.h>
#include <unistd.h>

namespace tenon::cpu::isa {

/// A thread may use the tiles while it has one of these.
class Tiles {
 public:
  /// Linux kills a process that uses tiles before it has asked for them.
  static bool ask_permission() {
    constexpr int request_permission = 0x1023, tile_data = 18;
    return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
  }

  Tiles() {
    struct alignas(64) Config {
      uint8_t palette = 1;
      std::array<uint8_t, 15> reserved{};
      std::array<uint16_t, 16> row_bytes{64, 64, 64, 64, 64, 64, 64, 64};
      std::array<uint8_t, 16> rows{16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Config config;
    asm volatile("ldtilecfg %0" : : "m"(config));
  }
  Tiles(const Tiles&) = delete;
  Tiles& operator=(const Tiles&) = delete;
  ~Tiles() { asm volatile("tilerelease"); }

  template <int Tile>
  static void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(Tile));
  }

  template <int Tile>
  static void load(const void* from, size_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(Tile) : "memory");
  }

  template <int Tile>
  static void store(void* to, size_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(Tile) : "memory");
  }

  /// Adds to the int32 in row r and lane l the products of row r of `A`, which has signed bytes,
  /// with lane l of `B`, where row q has that lane's quad q.
  template <int Sums, int A, int B, bool IsBSigned>
  static void multiply() {
    if constexpr (IsBSigned) {  // NOLINT(bugprone-branch-clone): it does not read assembly.
      asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(A), "i"(B));
    } else {
      asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(A), "i"(B));
    }
  }
};

}  // namespace tenon::cpu::isa
