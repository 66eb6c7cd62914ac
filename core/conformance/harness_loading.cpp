// The half of a Harness that places, loads and compiles.

#include <algorithm>
#include <exception>
#include <memory>
#include <set>
#include <utility>

#include "core/conformance/harness.hpp"
#include "core/runtime/abi_node.hpp"
#include "core/runtime/weight_streaming.hpp"
#include "core/support/error.hpp"

namespace tenon::conformance {
namespace {

/// Writes several slabs, the last first, on all the threads, from buffers that are then reused.
void write_weight(const Tensor& tensor, const Device& device, tenon_weight* weight,
                  uint32_t granule) {
  const size_t most_rows = std::min<size_t>(tensor.rows / 3, (1 << 20) / tensor.row_bytes());
  const auto slab_rows = static_cast<uint32_t>(std::max<size_t>(most_rows / granule, 1) * granule);
  const uint32_t slabs = (tensor.rows + slab_rows - 1) / slab_rows;

  ThreadPool& threads = device.ref().backend->threads();
  std::vector<std::exception_ptr> failures(threads.size());
  const auto write_share = [&](uint32_t member, uint32_t members) {
    try {
      std::vector<std::byte> buffer;
      for (uint32_t turn = member; turn < slabs; turn += members) {
        const uint32_t first = (slabs - 1 - turn) * slab_rows;
        const uint32_t rows = std::min(slab_rows, tensor.rows - first);
        buffer.resize(rows * tensor.row_bytes());
        tensor.read(first, buffer);
        device.write_weight(weight, first, rows, buffer.data());
      }
    } catch (...) {
      failures[member] = std::current_exception();
    }
  };
  if (slabs == 1) {
    write_share(0, 1);
  } else {
    threads.run([&](const tenon_team& team) { write_share(team.index, team.count); });
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

/// Pads to `max_page_groups`, so that a step also has page tables that no node should read.
std::array<Retention, max_page_groups> with_unused_groups(std::span<const Retention> groups) {
  std::array<Retention, max_page_groups> all{};
  std::ranges::copy(groups, all.begin());
  return all;
}

Tensor at_odd_address(Tensor tensor) {
  const auto copy = std::make_shared<std::vector<std::byte>>(1 + tensor.bytes());
  tensor.read(0, std::span(*copy).subspan(1));
  tensor.read = {Tensor::Reader::Read(tensor.read), [copy] { return copy->data() + 1; }};
  return tensor;
}

}  // namespace

Harness::Harness(const Graph& graph, const tenon_limits& limits, const DeviceRef& subject,
                 const std::optional<DeviceRef>& fallback, StructSizes sizes)
    : graph_(graph),
      node_count_(graph.nodes().size()),
      limits_(limits),
      sizes_(sizes),
      arguments_(sizes),
      steps_(limits, with_unused_groups(graph.page_groups())) {
  devices_.emplace_back(subject);
  if (fallback) devices_.emplace_back(*fallback);
  add_pool_writers();
  place();
}

/// Adds a copy of the node that writes each pool. A pool's layout is private to the plugin, so only
/// such a node can poison it with NaN.
void Harness::add_pool_writers() {
  for (PoolId pool = 0; pool < graph_.pools().size(); ++pool) {
    Node writer = *std::ranges::find(graph_.nodes(), pool, &Node::pool);
    writer.name = "pool_writer";
    std::vector<Operand> inputs = writer.inputs;
    for (Operand& input : inputs) input = graph_.add_input(input.columns);
    graph_.adopt(graph_, std::move(writer), std::move(inputs), pool);
  }
}

void Harness::place() {
  std::vector<tenon_weight_desc> descs = describe_weights(graph_);
  for (const Node& node : graph_.nodes()) add_uses(node, descs);

  std::set<PoolId> refused_pools;
  for (const Node& node : graph_.nodes()) {
    const Support support = devices_.front().supports(
        arguments_.copy_of(node, AbiNode(graph_, node, descs).get()), arguments_.copy_of(limits_));
    arguments_.wipe();
    precisions_.push_back(support.precision);
    if (support.precision) continue;
    if (refusal_.empty()) refusal_ = support.refusal;
    if (node.pool) refused_pools.insert(*node.pool);
  }
  for (size_t i = 0; i < precisions_.size(); ++i) {
    const std::optional<PoolId> pool = graph_.nodes()[i].pool;
    if (pool && refused_pools.contains(*pool)) precisions_[i].reset();
  }
}

void Harness::load(std::span<const Tensor> weights, WeightMode mode) {
  if (!refusal_.empty() && devices_.size() == 1) {
    fail(ErrorKind::backend, "{} refuses a node: {}", devices_.front().ref().name(), refusal_);
  }
  segments_.clear();
  weights_.clear();
  cut_segments();
  for (Device& device : devices_) load_weights(device, weights, mode);
  for (CompiledSegment& segment : segments_) {
    bind(segment);
    compile(segment);
  }
}

void Harness::cut_segments() {
  for (size_t i = 0; i < precisions_.size(); ++i) {
    Device* device = precisions_[i] ? &devices_.front() : &devices_.back();
    if (segments_.empty() || segments_.back().device != device || i >= node_count_) {
      segments_.push_back({device, graph_.nodes().subspan(i, 0)});
    }
    std::span<const Node>& nodes = segments_.back().nodes;
    nodes = {nodes.data(), nodes.size() + 1};
  }
}

void Harness::load_weights(Device& device, std::span<const Tensor> tensors, WeightMode mode) {
  std::vector<tenon_weight_desc>& descs = descs_[&device] = describe_weights(graph_);
  for (const CompiledSegment& segment : segments_) {
    if (segment.device != &device) continue;
    for (const Node& node : segment.nodes) add_uses(node, descs);
  }
  for (WeightId id = 0; id < descs.size(); ++id) {
    if (descs[id].uses == 0) continue;
    if (mode == WeightMode::mapped) {
      const Tensor& mapped = mapped_weights_.emplace_back(at_odd_address(tensors[id]));
      Owned<tenon_weight> borrowed =
          borrow_weight(device, arguments_.copy_of(descs[id]), mapped, mode);
      arguments_.wipe();
      if (borrowed) {
        weights_.emplace(std::pair(&device, id), std::move(borrowed));
        continue;
      }
    }
    const uint32_t granule = device.measure_weight(arguments_.copy_of(descs[id])).row_granule;
    Owned<tenon_weight> weight = device.create_weight(arguments_.copy_of(descs[id]));
    arguments_.wipe();
    write_weight(tensors[id], device, weight.get(), granule);
    weights_.emplace(std::pair(&device, id), std::move(weight));
  }
}

void Harness::bind(CompiledSegment& segment) {
  std::set<ValueId> read_later;
  for (const Node& node :
       std::span(std::to_address(segment.nodes.end()), std::to_address(graph_.nodes().end()))) {
    for (const Operand& input : node.inputs) read_later.insert(input.value);
  }
  std::set<ValueId> seen;
  for (const Node& node : segment.nodes) {
    for (const Operand& input : node.inputs) {
      if (seen.insert(input.value).second) segment.bindings.push_back({input.value, &node, false});
    }
    for (const Operand& output : node.outputs) {
      seen.insert(output.value);
      if (graph_.values()[output.value].is_kept || read_later.contains(output.value)) {
        segment.bindings.push_back({output.value, &node, true});
      }
    }
  }
  for (BoundValue& binding : segment.bindings) {
    const ValueInfo& value = graph_.values()[binding.value];
    const uint32_t rows = value.rows_in(limits_);
    GuardedValue& memory = memory_.try_emplace(binding.value, rows, value.columns).first->second;
    if (!segment.device->ref().info().shares_host_memory()) {
      binding.buffer = segment.device->create_buffer(memory.bytes().size());
    }
  }
}

void Harness::compile(CompiledSegment& segment) {
  Device& device = *segment.device;
  std::vector<const tenon_node*> nodes;
  for (const Node& node : segment.nodes) {
    if (node.pool && !pools_.contains(*node.pool)) {
      const tenon_pool_desc desc = describe_pool(graph_.pools()[*node.pool]);
      device.measure_page(arguments_.copy_of(desc));
      pools_.emplace(*node.pool, device.create_pool(arguments_.copy_of(desc)));
    }
    std::vector<tenon_weight*> weights;
    weights.reserve(node.weights.size());
    for (const std::optional<WeightId>& id : node.weights) {
      weights.push_back(id ? weights_.at({&device, *id}).get() : nullptr);
    }
    AbiNode described(graph_, node, descs_.at(&device));
    described.attach(std::move(weights), node.pool ? pools_.at(*node.pool).get() : nullptr);
    nodes.push_back(&arguments_.copy_of(node, described.get()));
  }

  std::vector<tenon_binding> bindings;
  for (const BoundValue& binding : segment.bindings) {
    void* address = binding.buffer ? nullptr : memory_.at(binding.value).row(0);
    bindings.push_back({binding.value, address, binding.buffer.get()});
  }
  const tenon_segment described{sizeof(tenon_segment), static_cast<uint32_t>(nodes.size()),
                                static_cast<uint32_t>(bindings.size()),
                                arguments_.array<const tenon_node*>(nodes),
                                arguments_.array<tenon_binding>(bindings)};
  segment.plan = device.compile(arguments_.copy_of(described), arguments_.copy_of(limits_));
  arguments_.wipe();
}

}  // namespace tenon::conformance
