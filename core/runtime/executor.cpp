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
Program with_choices_kept(Program program, const Placement& placement) {
  Graph& graph = program.graph();
  for (size_t index = 0; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    const DeviceRef& device = placement.devices[placement.nodes[index].device]->ref();
    if (node.has_experts() && device.info().shares_host_memory())
      graph.keep(node.top_k_ids().value);
  }
  return program;
}

}  // namespace

Executor::Executor(Program program, Placement placement, const tenon_limits& limits,
                   const LoadProgress& progress, WeightMode mode)
    : program_(with_choices_kept(std::move(program), placement)),
      placement_(std::move(placement)),
      limits_(limits),
      boundaries_(plan_boundaries(graph(), placement_, limits)),
      residents_(placement_.devices.size()),
      profiler_(std::make_unique<Profiler>(*this)),
      token_count_(check_tables(graph(), limits)) {
  list_stages();
  load_weights(progress, mode);
  create_pools();
  create_slots();
  compile_plans();
}

Executor::~Executor() {
  for (const StageState& stage : stages_) {
    if (stage.busy != nullptr) stage.busy->drain();
  }
}

void Executor::list_stages() {
  program_.check();
  for (StageId stage = 0; stage < program_.stages().size(); ++stage) {
    const bool has_cache = program_.has_cache(stage);
    const std::span groups =
        graph().page_groups().first(has_cache ? graph().page_groups().size() : 0);
    StageState& state = stages_.emplace_back(StageState{StepBuilder(limits_, groups), has_cache});
    const auto stage_of = [&](const Placement::Segment& segment) {
      return graph().nodes()[segment.first_node].stage;
    };
    const auto own = std::ranges::equal_range(placement_.segments, stage, {}, stage_of);
    state.first_segment = own.begin() - placement_.segments.begin();
    state.end_segment = own.end() - placement_.segments.begin();
    for (const Lookup& lookup : graph().lookups()) {
      const auto reads = [&](const Node& node) {
        return node.stage == stage &&
               std::ranges::count(node.inputs, lookup.value, &Operand::value) > 0;
      };
      if (std::ranges::any_of(graph().nodes(), reads))
        state.lookups.emplace_back(lookup.value, lookup.load());
    }
    for (const Port& port : program_.stages()[stage].outputs) {
      state.outputs.push_back({.name = port.name, .columns = graph().values()[port.value].columns});
    }
  }
}

void Executor::load_weights(const LoadProgress& progress, WeightMode mode) {
  for (Resident& resident : residents_) resident.descs = describe_weights(graph());
  for (size_t node = 0; node < graph().nodes().size(); ++node) {
    add_uses(graph().nodes()[node], residents_[placement_.nodes[node].device].descs);
  }

  std::vector<WeightTransfer> transfers;
  for (size_t index = 0; index < residents_.size(); ++index) {
    Device& device = *placement_.devices[index];
    Resident& resident = residents_[index];
    for (WeightId id = 0; id < resident.descs.size(); ++id) {
      const tenon_weight_desc& desc = resident.descs[id];
      if (desc.uses == 0) continue;
      const Tensor& tensor = graph().weights()[id];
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
  for (size_t node = 0; node < graph().nodes().size(); ++node) {
    const std::optional<PoolId> pool = graph().nodes()[node].pool;
    const size_t index = placement_.nodes[node].device;
    Resident& resident = residents_[index];
    if (!pool || resident.pools.contains(*pool)) continue;
    const tenon_pool_desc desc = describe_pool(graph().pools()[*pool]);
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
  finish_steps();
  std::vector<std::map<PoolId, Owned<tenon_pool>>> others(residents_.size());
  const auto swap_pools = [&] {
    for (size_t index = 0; index < others.size(); ++index)
      others[index].swap(residents_[index].pools);
  };
  for (size_t index = 0; index < others.size(); ++index) {
    for (const auto& [id, pool] : residents_[index].pools) {
      others[index].emplace(
          id, placement_.devices[index]->create_pool(describe_pool(graph().pools()[id])));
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
    SlotMemory& slot = slots_.emplace_back();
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
  for (const Node& node : graph().nodes().subspan(first_node, end_node - first_node)) {
    std::vector<tenon_weight*> weights;
    weights.reserve(node.weights.size());
    for (const std::optional<WeightId>& id : node.weights) {
      weights.push_back(id ? resident.weights.at(*id).get() : nullptr);
    }
    AbiNode& abi = described.emplace_back(graph(), node, resident.descs);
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
  finish_steps();
  for (size_t index = 0; index < residents_.size(); ++index) {
    for (const auto& [id, pool] : residents_[index].pools) {
      if (graph().pools()[id].group == group)
        placement_.devices[index]->grow_pool(pool.get(), count);
    }
  }
  page_counts_[group] = count;
}

void Executor::claim_pages(std::span<const uint32_t> limits) {
  for (size_t index = 0; index < residents_.size(); ++index) {
    if (!placement_.budgets[index]) continue;
    for (const auto& [id, pool] : residents_[index].pools) {
      placement_.devices[index]->grow_pool(pool.get(), limits[graph().pools()[id].group]);
    }
  }
}

std::span<float> Executor::host_value(ValueId value) const {
  if (!graph().values()[value].is_input && !graph().values()[value].is_kept) {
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
