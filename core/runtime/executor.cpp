#include "core/runtime/executor.hpp"

#include <algorithm>
#include <deque>
#include <utility>

#include "core/runtime/abi_node.hpp"
#include "core/runtime/profiler.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

constexpr size_t binding_alignment = 64;

/// Checks the tables that positions index, and returns the rows of the smallest that tokens do.
uint32_t check_tables(const Graph& graph, const tenon_limits& limits) {
  uint32_t token_count = UINT32_MAX;
  for (const Node& node : graph.nodes()) {
    const auto* embed = std::get_if<tenon_embed_attributes>(&node.attributes);
    if (embed == nullptr) continue;
    const Tensor& table = graph.weights()[*node.weights.front()];
    if (embed->index == TENON_EMBED_BY_TOKEN) {
      token_count = std::min(token_count, table.rows);
    } else if (table.rows < limits.context) {
      fail(ErrorKind::invalid_argument, "the context is {}, but {} holds only {} positions",
           limits.context, table.name, table.rows);
    }
  }
  return token_count;
}

/// A profile counts the experts that were chosen. Where keeping those costs no copy, they are kept.
Graph with_choices_kept(Graph graph, const Placement& placement) {
  for (size_t index = 0; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    const DeviceRef& device = placement.devices[placement.nodes[index].device]->ref();
    const bool has_experts = node.is(TENON_OP_MOE_EXPERTS);
    if (has_experts && device.info().shares_host_memory()) graph.keep(node.inputs[1].value);
  }
  return graph;
}

}  // namespace

Executor::Executor(Graph graph, Placement placement, const tenon_limits& limits,
                   const LoadProgress& progress, WeightMode mode)
    : graph_(with_choices_kept(std::move(graph), placement)),
      placement_(std::move(placement)),
      limits_(limits),
      boundaries_(plan_boundaries(graph_, placement_, limits)),
      residents_(placement_.devices.size()),
      profiler_(std::make_unique<Profiler>(*this)),
      steps_(limits, graph_.page_groups()),
      token_count_(check_tables(graph_, limits)) {
  load_weights(progress, mode);
  create_pools();
  create_slots();
  compile_plans();
}

Executor::~Executor() = default;

void Executor::load_weights(const LoadProgress& progress, WeightMode mode) {
  for (Resident& resident : residents_) resident.descs = describe_weights(graph_);
  for (size_t node = 0; node < graph_.nodes().size(); ++node) {
    add_uses(graph_.nodes()[node], residents_[placement_.nodes[node].device].descs);
  }

  std::vector<WeightTransfer> transfers;
  for (size_t index = 0; index < residents_.size(); ++index) {
    Device& device = *placement_.devices[index];
    Resident& resident = residents_[index];
    for (WeightId id = 0; id < resident.descs.size(); ++id) {
      const tenon_weight_desc& desc = resident.descs[id];
      if (desc.uses == 0) continue;
      const Tensor& tensor = graph_.weights()[id];
      if (Owned<tenon_weight> borrowed = borrow_weight(device, desc, tensor, mode)) {
        resident.weights.emplace(id, std::move(borrowed));
        resident.memory.mapped += tensor.bytes();
        continue;
      }
      const Device::WeightSize size = device.measure_weight(desc);
      const auto& weight = resident.weights.emplace(id, device.create_weight(desc)).first->second;
      resident.memory.weights += size.bytes;
      transfers.push_back({&tensor, &device, weight.get(), size.row_granule});
    }
  }
  if (transfers.empty()) return;
  stream_weights(transfers, transfers.front().device->ref().backend->threads(), progress);
}

void Executor::create_pools() {
  for (size_t node = 0; node < graph_.nodes().size(); ++node) {
    const std::optional<PoolId> pool = graph_.nodes()[node].pool;
    const size_t index = placement_.nodes[node].device;
    Resident& resident = residents_[index];
    if (!pool || resident.pools.contains(*pool)) continue;
    const tenon_pool_desc desc = describe_pool(graph_.pools()[*pool]);
    resident.memory.page[desc.group] += placement_.devices[index]->measure_page(desc);
    resident.pools.emplace(*pool, placement_.devices[index]->create_pool(desc));
  }
}

void Executor::compile_plans() {
  std::vector<Owned<tenon_plan>> plans;
  plans.reserve(placement_.segments.size());
  for (size_t segment = 0; segment < placement_.segments.size(); ++segment) {
    plans.push_back(compile(segment));
  }
  plans_ = std::move(plans);
}

/// The ABI can only grow a pool, and a plan names its pools.
void Executor::recreate_pools() {
  std::vector<std::map<PoolId, Owned<tenon_pool>>> others(residents_.size());
  const auto swap_pools = [&] {
    for (size_t index = 0; index < others.size(); ++index)
      others[index].swap(residents_[index].pools);
  };
  for (size_t index = 0; index < others.size(); ++index) {
    for (const auto& [id, pool] : residents_[index].pools) {
      others[index].emplace(
          id, placement_.devices[index]->create_pool(describe_pool(graph_.pools()[id])));
    }
  }
  swap_pools();
  try {
    compile_plans();
  } catch (...) {
    swap_pools();
    throw;
  }
  page_counts_ = {};
  profiler_->forget_plans();
}

void Executor::create_slots() {
  for (const auto& [device, bytes] : boundaries_.slots) {
    Slot& slot = slots_.emplace_back();
    if (device) {
      slot.buffer = placement_.devices[*device]->create_buffer(bytes);
      residents_[*device].memory.scratch += bytes;
      continue;
    }
    // Left untouched, so that rows which no step uses take no memory.
    const size_t rounded = (bytes / binding_alignment + 1) * binding_alignment;
    slot.host.reset(static_cast<std::byte*>(std::aligned_alloc(binding_alignment, rounded)));
    if (!slot.host) {
      fail(ErrorKind::out_of_memory, "cannot allocate {} MiB for activations", bytes >> 20);
    }
  }
}

Owned<tenon_plan> Executor::compile(size_t segment) {
  const auto [device, first_node, end_node] = placement_.segments[segment];
  const Resident& resident = residents_[device];

  std::deque<AbiNode> described;
  std::vector<const tenon_node*> nodes;
  for (const Node& node : graph_.nodes().subspan(first_node, end_node - first_node)) {
    std::vector<tenon_weight*> weights;
    weights.reserve(node.weights.size());
    for (const std::optional<WeightId>& id : node.weights) {
      weights.push_back(id ? resident.weights.at(*id).get() : nullptr);
    }
    AbiNode& abi = described.emplace_back(graph_, node, resident.descs);
    abi.attach(std::move(weights), node.pool ? resident.pools.at(*node.pool).get() : nullptr);
    nodes.push_back(&abi.get());
  }

  std::vector<tenon_binding> bindings;
  for (const auto& [value, slot] : boundaries_.segments[segment].bindings) {
    bindings.push_back({value, slots_[slot].host.get(), slots_[slot].buffer.get()});
  }
  return placement_.devices[device]->compile(
      {sizeof(tenon_segment), static_cast<uint32_t>(nodes.size()),
       static_cast<uint32_t>(bindings.size()), nodes.data(), bindings.data()},
      limits_);
}

void Executor::reserve_pages(size_t group, uint32_t count) {
  if (count <= page_counts_[group]) return;
  for (size_t index = 0; index < residents_.size(); ++index) {
    for (const auto& [id, pool] : residents_[index].pools) {
      if (graph_.pools()[id].group == group)
        placement_.devices[index]->grow_pool(pool.get(), count);
    }
  }
  page_counts_[group] = count;
}

void Executor::claim_pages(std::span<const uint32_t> limits) {
  for (size_t index = 0; index < residents_.size(); ++index) {
    if (!placement_.budgets[index]) continue;
    for (const auto& [id, pool] : residents_[index].pools) {
      placement_.devices[index]->grow_pool(pool.get(), limits[graph_.pools()[id].group]);
    }
  }
}

void Executor::run(std::span<const Chunk> chunks) {
  check_indices(chunks);
  const tenon_step& step = steps_.build(chunks);
  profiler_->begin_step(plans_);
  for (size_t segment = 0; segment < plans_.size(); ++segment) {
    Device& device = enqueue(segment, step);
    if (placement_.overlaps_next(segment)) {
      profiler_->end_segment(segment);
      try {
        enqueue(++segment, step).wait();
      } catch (...) {
        device.drain();
        throw;
      }
    }
    device.wait();
    profiler_->end_segment(segment);
  }
  profiler_->end_step(step);
}

Device& Executor::enqueue(size_t segment, const tenon_step& step) {
  Device& device = *placement_.devices[placement_.segments[segment].device];
  const Boundaries::Segment& boundary = boundaries_.segments[segment];
  for (const Boundaries::Copy& copy : boundary.uploads) {
    device.upload(slots_[copy.device_slot].buffer.get(), live_bytes(copy, step));
  }
  device.run(plans_[segment].get(), step);
  for (const Boundaries::Copy& copy : boundary.downloads) {
    device.download(live_bytes(copy, step), slots_[copy.device_slot].buffer.get());
  }
  return device;
}

/// Plugins trust these, so no bad one may reach them.
void Executor::check_indices(std::span<const Chunk> chunks) const {
  for (const Chunk& chunk : chunks) {
    for (const TokenId token : chunk.tokens) check_token(token, token_count_);
    for (size_t group = 0; group < graph_.page_groups().size(); ++group) check_pages(chunk, group);
  }
}

void Executor::check_pages(const Chunk& chunk, size_t group) const {
  const Retention& retention = graph_.page_groups()[group];
  const size_t first = chunk.first_position;
  for (size_t index = 0; index < chunk.pages[group].size(); ++index) {
    const uint32_t page = chunk.pages[group][index];
    if (page < page_counts_[group]) continue;
    if (page != no_page) fail(ErrorKind::invalid_argument, "page {} is not reserved", page);
    if (retention.reads(index, first) ||
        retention.writes(index, first, first + chunk.tokens.size())) {
      fail(ErrorKind::invalid_argument, "a chunk at {} lacks its page {}", first, index);
    }
  }
}

std::span<std::byte> Executor::live_bytes(const Boundaries::Copy& copy,
                                          const tenon_step& step) const {
  const Value& value = graph_.values()[copy.value];
  const size_t rows = value.rows_in(step);
  return {slots_[copy.host_slot].host.get(), rows * value.columns * sizeof(float)};
}

std::span<float> Executor::host_value(ValueId value) const {
  if (!graph_.values()[value].is_input && !graph_.values()[value].is_kept) {
    fail(ErrorKind::invalid_argument, "value {} is neither an input nor kept", value);
  }
  const size_t slot = *boundaries_.host_slots[value];
  return {reinterpret_cast<float*>(slots_[slot].host.get()),
          boundaries_.slots[slot].bytes / sizeof(float)};
}

std::vector<DeviceMemory> Executor::memory() const {
  std::vector<DeviceMemory> memory;
  memory.reserve(residents_.size());
  for (size_t index = 0; index < residents_.size(); ++index) {
    memory.push_back(residents_[index].memory);
    memory.back().scratch += placement_.devices[index]->scratch_bytes();
  }
  return memory;
}

}  // namespace tenon
