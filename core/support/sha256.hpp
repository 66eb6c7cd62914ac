// The hashes that key caches. They must resist collisions, or one client could plant its results
// in another's request.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace tenon {

using Sha256 = std::array<uint8_t, 32>;

class Hasher {
 public:
  Hasher();

  void add(uint64_t number) { update(std::as_bytes(std::span(&number, 1))); }

  /// The length goes first, so that no field can be mistaken for a part of the next.
  template <typename Element, size_t extent>
  void add(std::span<Element, extent> field) {
    add(field.size());
    update(std::as_bytes(field));
  }

  Sha256 finish();

 private:
  void update(std::span<const std::byte> bytes);

  alignas(8) std::array<std::byte, 128> context_{};
};

}  // namespace tenon
