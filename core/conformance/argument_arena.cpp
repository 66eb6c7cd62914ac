#include "core/conformance/argument_arena.hpp"

#include <algorithm>
#include <variant>

namespace tenon::conformance {

const tenon_node& ArgumentArena::copy_of(const Node& node, tenon_node described) {
  if (described.attributes != nullptr) {
    described.attributes =
        std::visit([&](const auto& held) -> const void* { return array(std::span(&held, 1)); },
                   node.attributes);
  }
  described.inputs = array(std::span(described.inputs, described.input_count));
  described.outputs = array(std::span(described.outputs, described.output_count));

  std::vector<const tenon_weight_desc*> descs;
  for (const auto* desc : std::span(described.weight_descs, described.weight_count)) {
    descs.push_back(desc != nullptr ? &copy_of(*desc) : nullptr);
  }
  described.weight_descs = array<const tenon_weight_desc*>(descs);
  if (described.weights != nullptr) {
    described.weights = array(std::span(described.weights, described.weight_count));
  }
  if (described.pool_desc != nullptr) described.pool_desc = &copy_of(*described.pool_desc);
  return copy_of(described);
}

void ArgumentArena::wipe() {
  for (std::vector<std::byte>& bytes : copies_) std::ranges::fill(bytes, std::byte{});
}

const void* ArgumentArena::copy(std::span<const std::byte> bytes) {
  return copies_.emplace_back(bytes.begin(), bytes.end()).data();
}

}  // namespace tenon::conformance
