#include "core/runtime/profiler.hpp"

#include <algorithm>
#include <functional>
#include <set>
#include <tuple>
#include <utility>

#include <fmt/format.h>

#include "core/runtime/abi_node.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

uint64_t in_nanoseconds(std::chrono::nanoseconds duration) { return duration.count(); }

std::string encodings_of(const Graph& graph, const Node& node) {
  std::set<std::string_view> names;
  for (size_t slot = 0; slot < node.weights.size(); ++slot) {
    if (node.has_matrix(slot)) names.insert(graph.weights()[*node.weights[slot]].encoding->name);
  }
  return fmt::to_string(fmt::join(names, "+"));
}

Profile::Line& find_or_add(std::vector<Profile::Line>& lines, Profile::Line blank) {
  const auto key = [](const Profile::Line& line) {
    return std::tie(line.op, line.role, line.encodings, line.device);
  };
  const auto found = std::ranges::find(lines, key(blank), key);
  return found != lines.end() ? *found : lines.emplace_back(std::move(blank));
}

}  // namespace

void keep_expert_choices(Graph& graph) {
  for (const Node& node : graph.nodes()) {
    if (node.is_router()) graph.keep(node.top_k_ids().value);
  }
}

void Profiler::start() {
  const std::lock_guard lock(mutex_);
  profile_ = {};
  totals_.assign(executor_.graph().nodes().size(), {});
  counted_until_ = Clock::now();
  is_wanted_ = true;
}

Profile Profiler::stop() {
  const std::lock_guard lock(mutex_);
  if (!is_wanted_.exchange(false)) fail(ErrorKind::invalid_argument, "no profile was started");
  Profile profile = profile_;
  const Placement& placement = executor_.placement();
  for (size_t index = 0; profile.steps > 0 && index < placement.segments.size(); ++index) {
    const Placement::Segment& segment = placement.segments[index];
    for (size_t node = segment.first_node; node < segment.end_node; ++node) {
      const auto& [nanoseconds, work] = totals_[node];
      Profile::Line& line = find_or_add(profile.lines, blank_line(node, times_nodes_[index]));
      const bool is_int8 = placement.nodes[node].precision == Precision::int8;
      line.nanoseconds += nanoseconds;
      line.bytes += work.bytes;
      (is_int8 ? line.int8_multiply_adds : line.f32_multiply_adds) += work.multiply_adds;
    }
  }
  std::ranges::sort(profile.lines, std::greater(), &Profile::Line::nanoseconds);
  return profile;
}

Profile::Line Profiler::blank_line(size_t index, bool is_timed) const {
  const Placement& placement = executor_.placement();
  const DeviceRef& device = placement.devices[placement.nodes[index].device]->ref();
  Profile::Line line{
      .op = "segment", .device = device.name(), .on_host = device.info().shares_host_memory()};
  if (!is_timed) return line;
  const Node& node = executor_.graph().nodes()[index];
  line.op = node.op_name();
  line.encodings = encodings_of(executor_.graph(), node);
  if (node.op->is_matmul() && !node.has_experts()) {
    line.role = node.name.substr(node.name.rfind('.') + 1);
  }
  return line;
}

void Profiler::begin_step() {
  if (!is_timing_) return;
  std::ranges::fill(step_times_, 0);
  segment_start_ = Clock::now();
}

void Profiler::switch_timing(std::span<const Owned<tenon_plan>> plans) {
  const bool on = !is_timing_;
  const std::lock_guard lock(mutex_);
  const Graph& graph = executor_.graph();
  const Placement& placement = executor_.placement();
  step_times_.resize(graph.nodes().size());
  page_bytes_.resize(graph.nodes().size());
  times_nodes_.resize(plans.size());
  for (size_t segment = 0; segment < plans.size(); ++segment) {
    const auto [device_index, first_node, end_node] = placement.segments[segment];
    Device& device = *placement.devices[device_index];
    times_nodes_[segment] =
        device.time_nodes(plans[segment].get(), on ? &step_times_[first_node] : nullptr);
    for (size_t node = first_node; on && node < end_node; ++node) {
      const std::optional<PoolId> pool = graph.nodes()[node].pool;
      if (pool) page_bytes_[node] = device.measure_page(describe_pool(graph.pools()[*pool]));
    }
  }
  is_timing_ = on;
}

void Profiler::end_segment(size_t segment) {
  if (!is_timing_) return;
  const Clock::time_point start = std::exchange(segment_start_, Clock::now());
  if (times_nodes_[segment]) return;
  const size_t first_node = executor_.placement().segments[segment].first_node;
  step_times_[first_node] = in_nanoseconds(segment_start_ - start);
}

void Profiler::end_step(StageId stage, const tenon_step& step) {
  if (!is_timing_) return;
  const std::lock_guard lock(mutex_);
  ++profile_.steps;
  profile_.rows += step.row_count;
  profile_.nanoseconds += in_nanoseconds(Clock::now() - counted_until_);
  const Graph& graph = executor_.graph();
  for (size_t index = 0; index < totals_.size(); ++index) {
    const Node& node = graph.nodes()[index];
    if (node.stage != stage) continue;
    const Work work = work_of(graph, node, step, page_bytes_[index], choices_of(node));
    if (node.is_router()) count_choices(node, step);
    totals_[index].nanoseconds += step_times_[index];
    totals_[index].work.bytes += work.bytes;
    totals_[index].work.multiply_adds += work.multiply_adds;
  }
  counted_until_ = Clock::now();  // The profiler's own time is not counted.
}

void Profiler::count_choices(const Node& route, const tenon_step& step) {
  const ValueInfo& top_k_ids = executor_.graph().values()[route.top_k_ids().value];
  if (!top_k_ids.is_kept || !route.layer) return;
  std::vector<uint64_t>& counts = profile_.experts[*route.layer];
  counts.resize(route.inputs[0].columns);
  const size_t rows = top_k_ids.rows_in(step);
  for (const float id :
       executor_.host_value(route.top_k_ids().value).first(rows * top_k_ids.columns)) {
    if (id >= 0 && id < static_cast<float>(counts.size())) ++counts[static_cast<size_t>(id)];
  }
}

std::span<const float> Profiler::choices_of(const Node& node) const {
  if (!node.has_experts()) return {};
  const ValueId choices = node.top_k_ids().value;
  if (!executor_.graph().values()[choices].is_kept) return {};
  return executor_.host_value(choices);
}

}  // namespace tenon
