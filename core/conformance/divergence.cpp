// The host's tolerances hold for normal random inputs. Real ones have outliers, beside which a
// correct kernel rounds away much more. So each node is judged twice:
//
//  - on its real inputs, with the tolerance widened by how far the reference's own result moves
//    when those inputs are rounded as the node's precision class allows;
//  - if it is an int8 product, on the nearest inputs that quantize exactly, with the limit of f32.

#include "core/conformance/divergence.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/conformance/compare.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace conformance {
namespace {

/// A kernel's rounding and the one that is simulated are two draws of the same noise.
constexpr double noise_margin = 4;

/// Only these last rows reach the head, which costs more than several layers.
constexpr uint32_t max_output_rows = 4;

void round_to_int8(std::span<float> block) {
  float largest = 0;
  for (const float x : block) largest = std::max(largest, std::abs(x));
  if (largest == 0) return;
  for (float& x : block) x = std::round(x / largest * 127) / 127 * largest;
}

void round_to_digits(std::span<float> values, int digits) {
  for (float& x : values) {
    int exponent = 0;
    const float fraction = std::frexp(x, &exponent);
    x = std::ldexp(std::round(std::ldexp(fraction, digits)), exponent - digits);
  }
}

FloatMatrix round_as(Precision precision, FloatMatrix matrix) {
  constexpr size_t largest_block = 256;
  for (uint32_t index = 0; index < matrix.rows; ++index) {
    const std::span<float> row = matrix[index];
    switch (precision) {
      case Precision::int8:
        for (size_t first = 0; first < row.size(); first += largest_block) {
          round_to_int8(row.subspan(first, std::min(largest_block, row.size() - first)));
        }
        break;
      case Precision::bf16: round_to_digits(row, 8); break;
      case Precision::f16: round_to_digits(row, 11); break;
      // Its inputs are exact, so this stands for the rounding of its sums.
      case Precision::f32: round_to_digits(row, 21); break;
    }
  }
  return matrix;
}

const Node& last_node(const Scenario& scenario) { return *scenario.graph.nodes().rbegin(); }

class DivergenceSearch {
 public:
  DivergenceSearch(const Graph& graph, std::span<const TokenId> tokens, const DeviceRef& plugin,
                   const DeviceRef& reference)
      : graph_(graph), tokens_(tokens), plugin_(plugin), reference_(reference) {}

  DivergenceReport run() && {
    report_.nodes = graph_.nodes().size();
    for (const auto& [value, load] : graph_.lookups()) {
      values_[value] =
          FloatMatrix(static_cast<uint32_t>(tokens_.size()), graph_.values()[value].columns);
      load()(tokens_, 0, values_[value].values);
    }
    for (size_t index = 0; index < report_.nodes && !report_.first; ++index) {
      // What a node stores shows only in the node that reads it.
      if (!graph_.nodes()[index].outputs.empty()) visit(index);
    }
    if (report_.checked == 0) {
      fail(ErrorKind::unsupported, "{} runs no node of this model: {}", plugin_.name(), refusal_);
    }
    return std::move(report_);
  }

 private:
  /// One node, loaded on the reference, and what it gave there.
  struct Isolated {
    const Scenario& scenario;
    const Schedule& schedule;
    Harness& reference;
    const Values& expected;
  };

  void visit(size_t index) {
    const Node& node = graph_.nodes()[index];
    const Scenario scenario = isolate(index);
    const Schedule schedule = with_last_row_apart(scenario);
    const tenon_limits limits = limits_for(scenario, schedule);
    Harness reference(scenario.graph, limits, reference_);
    reference.load(scenario.graph.weights());
    Values expected = reference.run(scenario, schedule);
    expect_finite(node, expected);

    Harness subject(scenario.graph, limits, plugin_);
    if (subject.refusal().empty()) {
      report_.checked += scenario.graph.nodes().size();
      try {
        subject.load(scenario.graph.weights());
        judge(subject, {scenario, schedule, reference, expected});
      } catch (const Error& error) {
        report_.first = {node.name, std::string(node.op_name()), error.what()};
      }
    } else if (refusal_.empty()) {
      refusal_ = subject.refusal();
    }

    const std::vector<Operand>& results = last_node(scenario).outputs;
    for (size_t i = 0; i < results.size(); ++i) {
      values_[node.outputs[i].value] = std::move(expected.at(results[i].value));
    }
    forget_values_unread_after(index);
  }

  /// A scenario of one node, after those that write its pool, on the reference's values.
  Scenario isolate(size_t index) const {
    const auto rows = static_cast<uint32_t>(tokens_.size());
    Scenario scenario({{.rows = rows, .outputs = std::min(rows, max_output_rows), .adapter = 1}});
    scenario.tokens.assign(tokens_.begin(), tokens_.end());
    const Node& node = graph_.nodes()[index];
    if (node.pool) {
      scenario.graph.add_pool(graph_.pools()[*node.pool]);
      for (const Node& earlier : graph_.nodes().first(index)) {
        if (earlier.pool == node.pool && earlier.outputs.empty()) copy_node(earlier, scenario);
      }
    }
    copy_node(node, scenario);
    for (const Operand& output : last_node(scenario).outputs) scenario.keep(output);
    return scenario;
  }

  void copy_node(const Node& node, Scenario& scenario) const {
    std::vector<Operand> inputs;
    for (const Operand& input : node.inputs) {
      const Operand whole =
          scenario.input(values_.at(input.value), {}, graph_.values()[input.value].rows);
      inputs.push_back(whole.slice(input.first_column, input.columns));
    }
    scenario.graph.adopt(graph_, node, std::move(inputs),
                         node.pool ? std::optional<PoolId>(0) : std::nullopt);
  }

  /// The scenario, with `change` made to each input of its last node but the ids of experts.
  static Scenario with_inputs(Scenario scenario,
                              const std::function<FloatMatrix(FloatMatrix)>& change) {
    const Node& node = last_node(scenario);
    const size_t count = node.has_experts() ? 1 : node.inputs.size();
    for (const Operand& input : std::span(node.inputs).first(count)) {
      FloatMatrix& whole = scenario.inputs.at(input.value);
      const FloatMatrix part = change(tabulate(whole.rows, input.columns, [&](auto row, auto i) {
        return whole[row][input.first_column + i];
      }));
      for (uint32_t row = 0; row < whole.rows; ++row) {
        std::ranges::copy(part[row], &whole[row][input.first_column]);
      }
    }
    return scenario;
  }

  static void judge(Harness& subject, const Isolated& isolated) {
    const auto& [scenario, schedule, reference, expected] = isolated;
    const Node& node = scenario.graph.nodes().back();
    const Precision precision = *subject.precisions().back();
    const double limit = limit_of(node, precision, false);
    const Values actual = subject.run(scenario, schedule);

    std::optional<Values> rounded;
    for (uint32_t row = 0; row < scenario.rows(); ++row) {
      if (row_error(node, actual, expected, row) <= limit) continue;
      if (!rounded) {
        const auto round = [&](FloatMatrix x) { return round_as(precision, std::move(x)); };
        rounded = reference.run(with_inputs(scenario, round), schedule);
      }
      double noise = row_error(node, *rounded, expected, row);
      // Rounding excuses neither an inexact copy nor another choice of experts.
      if (limit == 0 || std::isinf(noise)) noise = 0;
      expect_row_within(limit + noise_margin * noise, node, actual, expected, row);
    }
    if (precision == Precision::int8 && node.is(TENON_OP_LINEAR)) judge_exactly(subject, isolated);
  }

  static void judge_exactly(Harness& subject, const Isolated& isolated) {
    Scenario exact = with_inputs(isolated.scenario, quantize_exactly);
    exact.quantizes_exactly = true;
    try {
      expect_accurate(exact, subject, subject.run(exact, isolated.schedule),
                      isolated.reference.run(exact, isolated.schedule));
    } catch (const Error& error) {
      fail(error.kind(), "on inputs that quantize exactly, {}", error.what());
    }
  }

  static void expect_finite(const Node& node, const Values& values) {
    for (const auto& [id, matrix] : values) {
      if (!std::ranges::all_of(matrix.values, [](float x) { return std::isfinite(x); })) {
        fail(ErrorKind::invalid_file, "{} is not finite on the reference: the model is at fault",
             node.name);
      }
    }
  }

  void forget_values_unread_after(size_t index) {
    Values needed;
    for (const Node& node : graph_.nodes().subspan(index + 1)) keep_inputs(node, needed);
    // The nodes that write a pool run again with each one that reads it.
    for (const Node& node : graph_.nodes().first(index)) {
      const auto shares_pool = [&](const Node& later) { return later.pool == node.pool; };
      if (node.pool && std::ranges::any_of(graph_.nodes().subspan(index + 1), shares_pool)) {
        keep_inputs(node, needed);
      }
    }
    values_ = std::move(needed);
  }

  void keep_inputs(const Node& node, Values& needed) {
    for (const Operand& input : node.inputs) needed.insert(values_.extract(input.value));
  }

  const Graph& graph_;
  std::span<const TokenId> tokens_;
  const DeviceRef& plugin_;
  const DeviceRef& reference_;
  Values values_;  ///< From the reference.
  std::string refusal_;
  DivergenceReport report_;
};

/// Plugins do not check token ids or positions against a table's size, so the host must.
void check_arguments(const Graph& graph, std::span<const TokenId> tokens) {
  if (tokens.empty()) fail(ErrorKind::invalid_argument, "there are no tokens to run the model on");
  if (std::cmp_greater(std::ranges::count_if(graph.values(), &ValueInfo::is_input),
                       graph.lookups().size())) {
    fail(ErrorKind::invalid_argument, "the graph has inputs other than its tokens");
  }
  const auto [lowest, highest] = std::ranges::minmax(tokens);
  for (const Node& node : graph.nodes()) {
    const auto* embed = std::get_if<tenon_embed_attributes>(&node.attributes);
    if (embed == nullptr) continue;
    const uint32_t rows = graph.weights()[*node.weights.front()].rows;
    if (embed->index == TENON_EMBED_BY_POSITION && tokens.size() > rows) {
      fail(ErrorKind::invalid_argument, "there are {} tokens, but the model has only {} positions",
           tokens.size(), rows);
    }
    if (embed->index == TENON_EMBED_BY_TOKEN &&
        (lowest < 0 || std::cmp_less_equal(rows, highest))) {
      fail(ErrorKind::invalid_argument, "token id {} is outside the vocabulary of {}",
           lowest < 0 ? lowest : highest, rows);
    }
  }
}

}  // namespace
}  // namespace conformance

DivergenceReport find_divergence(const Graph& graph, std::span<const TokenId> tokens,
                                 const DeviceRef& plugin, const DeviceRef& reference) {
  conformance::check_arguments(graph, tokens);
  return conformance::DivergenceSearch(graph, tokens, plugin, reference).run();
}

}  // namespace tenon
