#include "core/conformance/size_search.hpp"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "core/runtime/abi_node.hpp"

namespace tenon::conformance {
namespace {

/// In multiply-adds, or work that takes about as long.
constexpr uint64_t probe_budget = 100'000'000;
constexpr uint64_t kit_budget = 4 * probe_budget;

/// Plugins switch kernels by the number of rows, as from GEMV to GEMM or to flash attention. So a
/// test that is large on another axis gets the most rows that its budget allows.
constexpr uint32_t decode_rows = 3;
constexpr uint32_t tile_rows = 35;
constexpr uint32_t gemm_rows = 146;
constexpr uint64_t small_rows_budget = 8'000'000;
constexpr uint64_t large_rows_budget = probe_budget;

bool counts_sequences(Axis axis) { return axis == Axis::sequences || axis == Axis::experts; }

/// The power of two that every variant goes past.
uint32_t floor_of(Axis axis) {
  if (axis == Axis::rows) return 512;
  return counts_sequences(axis) ? 256 : 4096;
}

/// A little past a power of two, and then the most that a device with that limit accepts.
std::array<uint32_t, 2> extents_near(Axis axis, uint32_t power) {
  if (axis == Axis::rows) return {power + 18, power - 2};
  if (counts_sequences(axis)) return {power + 4, power};
  const bool is_position = axis == Axis::context || axis == Axis::position;
  return {power + 256, is_position ? power - 2 * page_tokens : power};
}

Size stretched(Size size, Axis axis, uint32_t extent) {
  switch (axis) {
    case Axis::rows: size.rows = extent; break;
    case Axis::sequences:
      size.sequences = extent;
      size.rows = 2 * extent;
      break;
    case Axis::columns: size.columns = extent; break;
    case Axis::outputs:
    case Axis::vocabulary: size.outputs = extent; break;
    case Axis::experts: size.experts = extent; break;
    case Axis::context: size.history = extent; break;
    case Axis::position:
      size.first_position = extent;
      size.history = page_tokens;
      break;
  }
  return size;
}

/// `first`, and then larger shapes in ascending order, for a device that refuses small ones.
std::vector<Size> with_other_shapes(const Size& first) {
  std::vector<Size> sizes{first};
  for (const bool has_default_limits : {false, true}) {
    for (const uint32_t columns :
         {first.columns, 128U, 256U, 512U, 768U, 1024U, 2048U, 4096U, 8192U}) {
      for (const uint32_t outputs : {first.outputs, 128U, 256U, 512U, 1024U, 4096U, 32'768U}) {
        Size& size = sizes.emplace_back(first);
        size.columns = columns;
        size.outputs = outputs;
        size.has_default_limits = has_default_limits;
        if (first.outputs == 0) break;
      }
    }
  }
  std::ranges::sort(sizes.begin() + 1, sizes.end(), {}, [](const Size& size) {
    const uint64_t area = uint64_t{size.columns} * std::max(size.outputs, 1U);
    return std::tuple(size.has_default_limits, area, size.columns);
  });
  return sizes;
}

uint64_t work_of(const Graph& graph, const Size& size) {
  constexpr uint64_t per_weight = 4;  // To write, pack and decode it.
  constexpr uint64_t per_value = 16;  // To draw, copy, guard and compare it.
  const Node& node = graph.nodes().back();
  uint64_t work = 0;
  for (const Tensor& weight : graph.weights()) {
    const uint64_t uses = node.is(TENON_OP_EMBED) ? 0 : size.rows * 2 / size.experts;
    work += uint64_t{weight.rows} * weight.columns * (per_weight + uses);
  }
  for (const ValueInfo& value : graph.values()) {
    work += per_value * value.columns * (size.history + limits_for(size).rows);
  }
  if (const auto* attention = std::get_if<tenon_attention_attributes>(&node.attributes)) {
    const uint32_t window = attention->window;
    const uint64_t seen = window != 0 ? window : size.history + size.rows / size.sequences / 2;
    work += per_weight * seen * size.rows * node.inputs.front().columns;
  }
  return work;
}

}  // namespace

tenon_limits limits_for(const Size& size) {
  constexpr uint32_t spare = 2;
  tenon_limits limits{.size = sizeof(tenon_limits),
                      .rows = std::max(size.rows, std::min(size.history, prefill_rows)) + spare,
                      .sequences = size.sequences,
                      .context = size.first_position + size.history + size.rows / size.sequences};
  if (size.has_default_limits) {
    limits.rows = std::max(limits.rows, 512U);
    limits.context = std::max(limits.context, 4096U);
  }
  limits.outputs = limits.rows;
  return limits;
}

SizeSearch::SizeSearch(const DeviceRef& device, std::span<const TestSuite> suites, Effort effort)
    : device_(device), suites_(suites), effort_(effort) {}

const std::optional<SizedTest>& SizeSearch::small_test(const TestSuite& suite) {
  const auto [entry, is_new] = small_tests_.try_emplace(&suite);
  if (!is_new) return entry->second;
  if (auto found = cheapest(suite, with_other_shapes(suite.default_size))) {
    Size fewer = found->test.size;
    fewer.rows = decode_rows;
    const auto cheaper = found->work > probe_budget ? cheapest(suite, {&fewer, 1}) : std::nullopt;
    entry->second = cheaper.value_or(*found).test;
  }
  return entry->second;
}

std::vector<SizedTest> SizeSearch::large_tests(const TestSuite& suite, SizeTarget target) {
  if (!small_test(suite)) return {};
  const bool is_first = is_first_of_family(suite);
  const bool is_kit = effort_ == Effort::kit;
  const uint64_t budget = is_kit ? kit_budget : probe_budget;
  const auto near = [&](uint32_t power) -> std::optional<Accepted> {
    for (const uint32_t extent : extents_near(target.axis, power)) {
      if (auto found = at(suite, target.axis, extent)) return found;
    }
    return std::nullopt;
  };

  std::vector<SizedTest> tests;
  const uint32_t floor = std::min(target.top, floor_of(target.axis));
  for (uint32_t power = floor; power >= floor / 8; power /= 2) {
    const std::optional<Accepted> found = near(power);
    if (!found) continue;
    if (is_first || is_kit) {
      tests.push_back(with_more_rows(suite, found->test, large_rows_budget, is_first));
    } else if (found->work <= budget) {
      tests.push_back(with_more_rows(suite, found->test, small_rows_budget, false));
    }
    break;
  }
  const uint32_t top = is_first ? target.top : is_kit ? std::min(target.top, 2 * floor) : floor;
  for (uint32_t power = top; power > floor; power /= 2) {
    const std::optional<Accepted> found = near(power);
    if (!found || found->work > budget) continue;
    tests.push_back(with_more_rows(suite, found->test, small_rows_budget, false));
    break;
  }
  return tests;
}

bool SizeSearch::is_first_of_family(const TestSuite& suite) {
  return std::none_of(suites_.data(), &suite, [&](const TestSuite& other) {
    return other.op == suite.op && other.family == suite.family && !other.targets.empty() &&
           small_test(other);
  });
}

std::optional<SizeSearch::Accepted> SizeSearch::at(const TestSuite& suite, Axis axis,
                                                   uint32_t extent) {
  const Size lean{
      .rows = decode_rows,
      .columns = suite.fewest_columns,
      .outputs = std::min(suite.default_size.outputs, axis == Axis::columns ? 16U : 32U)};
  std::vector<Size> sizes;
  for (const Size& shape : with_other_shapes(lean)) {
    const Size size = stretched(shape, axis, extent);
    if (std::ranges::find(sizes, size) == sizes.end()) sizes.push_back(size);
  }
  std::optional<Accepted> found = cheapest(suite, sizes);
  if (found) found->test.axis = axis;
  return found;
}

SizedTest SizeSearch::with_more_rows(const TestSuite& suite, SizedTest test, uint64_t budget,
                                     bool is_first) {
  const bool is_linear = suite.op == "linear";
  if (test.size.rows != decode_rows || (test.axis == Axis::columns && !is_linear)) return test;
  const bool is_gemm = is_linear && is_first && test.axis != Axis::position;
  // A device that takes only large shapes would else never see a prefill at them.
  const bool takes_only_large = is_first && small_test(suite)->size != suite.default_size;
  for (const uint32_t rows : {gemm_rows, tile_rows}) {
    if (rows == gemm_rows && !is_gemm) continue;
    Size size = test.size;
    size.rows = rows;
    const std::optional<Accepted> found = cheapest(suite, {&size, 1});
    if (found && (found->work <= budget || (takes_only_large && rows == tile_rows)))
      return {found->test.generator, size, test.axis};
  }
  return test;
}

std::optional<SizeSearch::Accepted> SizeSearch::cheapest(const TestSuite& suite,
                                                         std::span<const Size> sizes) {
  for (const Size& size : sizes) {
    for (const TestSuite::Generator& generator : suite.generators) {
      TestCase graph_only = TestCase::graph_only(size);
      generator(graph_only);
      if (accepts(suite, graph_only.graph, limits_for(size))) {
        return Accepted{{&generator, size}, work_of(graph_only.graph, size)};
      }
    }
  }
  return std::nullopt;
}

bool SizeSearch::accepts(const TestSuite& suite, const Graph& graph, const tenon_limits& limits) {
  std::vector<tenon_weight_desc> descs = describe_weights(graph);
  for (const Node& node : graph.nodes()) add_uses(node, descs);
  return std::ranges::all_of(graph.nodes(), [&](const Node& node) {
    Support support = device_.supports(AbiNode(graph, node, descs).get(), limits);
    if (!support.precision) refusals_.try_emplace(&suite, std::move(support.refusal));
    return support.precision.has_value();
  });
}

}  // namespace tenon::conformance
