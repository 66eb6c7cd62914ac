#include "core/graph/program.hpp"

#include <algorithm>
#include <utility>

#include "core/support/error.hpp"

namespace tenon {

const Port* Stage::find_output(std::string_view port) const {
  const auto found = std::ranges::find(outputs, port, &Port::name);
  return found == outputs.end() ? nullptr : &*found;
}

Program::Program(std::string first_stage, Graph graph)
    : graph_(std::move(graph)), stages_{{std::move(first_stage)}} {}

StageId Program::begin_stage(std::string name) {
  const auto stage = static_cast<StageId>(stages_.size());
  stages_.push_back({std::move(name)});
  graph_.enter_stage(stage);
  return stage;
}

Operand Program::add_input(std::string_view name, uint32_t columns, RowSet rows) {
  const Operand input = graph_.add_input(columns, rows);
  stages_.back().inputs.push_back({std::string(name), input.value});
  return input;
}

Operand Program::add_image_input(uint32_t columns) {
  const Operand input = graph_.add_sparse_input(columns);
  stages_.back().image_input = input.value;
  return input;
}

void Program::add_output(std::string_view name, ValueId value) {
  graph_.keep(value);
  stages_.back().outputs.push_back({std::string(name), value});
}

bool Program::is_causal(StageId stage) const {
  return std::ranges::none_of(graph_.nodes(), [&](const Node& node) {
    const auto* attention = std::get_if<tenon_attention_attributes>(&node.attributes);
    return node.stage == stage && attention != nullptr &&
           attention->sees_ahead == TENON_AHEAD_SEQUENCE;
  });
}

bool Program::has_cache(StageId stage) const {
  return std::ranges::any_of(graph_.nodes(),
                             [&](const Node& node) { return node.stage == stage && node.pool; });
}

void Program::check() const {
  std::vector<std::optional<StageId>> owners(graph_.values().size());
  const auto claim = [&](const Node& node, const Operand& operand) {
    const StageId owner = *(owners[operand.value] = owners[operand.value].value_or(node.stage));
    if (owner == node.stage) return;
    fail(ErrorKind::invalid_argument, "{} is in the stage {}, but reads a value of the stage {}",
         node.name, stages_[node.stage].name, stages_[owner].name);
  };
  for (const Node& node : graph_.nodes()) {
    for (const Operand& input : node.inputs) claim(node, input);
    for (const Operand& output : node.outputs) claim(node, output);
  }
  for (StageId stage = 0; stage < stages_.size(); ++stage) {
    if (std::ranges::count(graph_.nodes(), stage, &Node::stage) > 0) continue;
    fail(ErrorKind::invalid_argument, "the stage {} has no nodes", stages_[stage].name);
  }
}

}  // namespace tenon
