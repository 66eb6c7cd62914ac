// A plan's own copy of its segment, from which it makes launches for each size of step.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <vector>

#include "memory.hpp"
#include "pool.hpp"

namespace tenon::gpu {

class Buffer final : public plugin::Buffer {
 public:
  explicit Buffer(Allocation allocation) : memory(std::move(allocation)) {}

  const Allocation memory;
};

/// What a matmul's kernel reads its input as.
enum class Form { f32, int8, bf16 };

/// Which inexact kernels the GPU has and the host accepts.
struct TensorCores {
  TensorCores(const Traits& traits, const tenon_limits& limits);

  bool in_bf16;
  bool in_f16;
};

/// An absent weight has no rows. The addresses are 0 in a segment that is only measured.
struct NodeWeight {
  uint32_t rows = 0;
  uint32_t columns = 0;
  Format format = Format::f32;
  uint32_t spans = 0;
  bool has_order = false;
  Address panels = 0;
  Address floats = 0;
  Address order = 0;
  Address points = 0;
  Form form = Form::f32;

  bool is_integer() const { return gpu::is_integer(layout_of(format)); }
};

struct Op;

struct Node {
  /// Refuses what no kernel can do.
  Node(const tenon_node& node, TensorCores tensor_cores);

  /// Its class, for `supports`.
  const char* precision() const;

  template <class Attributes>
  Attributes attributes() const {
    Attributes copy;
    std::memcpy(&copy, attribute_bytes.data(), sizeof copy);
    return copy;
  }
  bool has_relative_bias() const { return weights.size() > 1 && weights[1].columns != 0; }
  Pointer<float> vector(size_t index) const { return {weights[index].floats}; }

  /// Weight `index`, with the bias that follows it.
  DeviceMatrix matrix(size_t index) const;
  Pages pages() const { return {{pool != nullptr ? pool->directory() : 0}, pool_group}; }
  KvCache cache() const { return {pages(), pool_heads, pool_head_dim, pool_bits}; }

  const Op* op;
  std::array<std::byte, 32> attribute_bytes{};
  std::vector<tenon_operand> inputs;
  std::vector<tenon_operand> outputs;
  std::vector<NodeWeight> weights;

  const Pool* pool = nullptr;
  uint32_t pool_group = 0;
  uint32_t pool_heads = 0;
  uint32_t pool_head_dim = 0;
  uint32_t pool_bits = 0;
  bool attends_by_mma = false;
  uint32_t work_list = 0;  ///< An attention node's, among those of a step.

  /// The device's copy of what the op's `tabulate` makes.
  Allocation table;
};

struct Segment {
  Segment(const tenon_segment& segment, const tenon_limits& bounds, const Traits& gpu);

  tenon_limits limits;
  Traits traits;
  std::vector<Node> nodes;
  std::map<uint32_t, Address> bindings;  ///< By value.
  uint32_t page_groups = 0;
};

}  // namespace tenon::gpu
