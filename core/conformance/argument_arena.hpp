#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <vector>

#include <tenon/abi/backend.h>

#include "core/graph/graph.hpp"

namespace tenon::conformance {

/// How the structs that a plugin is given compare with those in its own headers.
enum class StructSizes {
  same,
  shorter,  ///< As from an older host: junk lies where a later minor has its fields.
  longer    ///< As from a newer host: `size` covers fields that the plugin does not know.
};

/// A struct that begins with `size`, and what follows it in memory.
template <class Struct>
struct Padded {
  Padded(const Struct& original, StructSizes sizes) : value(original) {
    std::memset(tail, sizes == StructSizes::same ? 0 : 0xa5, sizeof tail);
    if (sizes == StructSizes::longer) value.size += sizeof tail;
  }

  Struct value;
  unsigned char tail[64];
};

/// Holds copies of an ABI call's arguments. Wiping them after the call exposes a plugin that keeps
/// a pointer to a borrowed struct.
class ArgumentArena {
 public:
  explicit ArgumentArena(StructSizes sizes) : sizes_(sizes) {}

  template <class Element>
  const Element* array(std::span<const Element> elements) {
    return static_cast<const Element*>(copy(std::as_bytes(elements)));
  }

  template <class Struct>
  const Struct& copy_of(const Struct& original) {
    const Padded<Struct> padded(original, sizes_);
    return array(std::span(&padded, 1))->value;
  }

  /// `described` is the ABI's form of `node`.
  const tenon_node& copy_of(const Node& node, tenon_node described);

  void wipe();

 private:
  const void* copy(std::span<const std::byte> bytes);

  StructSizes sizes_;
  std::vector<std::vector<std::byte>> copies_;
};

}  // namespace tenon::conformance
