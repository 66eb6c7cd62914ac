#include "planner.hpp"

#include <algorithm>

#include <tenon/plugin/node.hpp>

#include "ops/ops.hpp"
#include "sizes.hpp"

namespace tenon::gpu {
namespace {

constexpr uint32_t max_grid_side = 65535;

bool is_whole(const tenon_operand& operand) { return operand.columns == operand.stride; }

uint64_t quantized_bytes(uint64_t rows, uint32_t columns) {
  return product_of(rows, divide_up(columns, panel_columns),
                    panel_columns + panel_runs * chunk_bytes);
}

Quantized quantized_at(Address address, uint64_t rows, uint32_t columns) {
  const uint32_t panels = divide_up(columns, panel_columns);
  return {{address}, {address + rows * panels * panel_columns}, panels};
}

}  // namespace

Planner::Planner(const Segment& segment, Bucket bucket, Address step, Address scratch)
    : segment_(segment), bucket_(bucket), step_(step), base_(scratch) {
  find_readers();
  while (index_ < segment.nodes.size()) {
    const size_t first = index_;
    segment.nodes[first].op->plan(*this, segment.nodes[first]);
    for (size_t fused = first; fused <= index_; ++fused) release_after(segment.nodes[fused]);
    ++index_;
  }
}

void Planner::find_readers() {
  for (size_t index = 0; index < segment_.nodes.size(); ++index) {
    const Node& node = segment_.nodes[index];
    for (const tenon_operand& input : node.inputs) {
      const bool is_first = &input == node.inputs.data();
      const InputForms input_forms =
          is_first && is_whole(input) ? node.op->input_forms(node) : InputForms{};
      Value& value = values_[input.value];
      value.last_reader = index;
      value.is_read_as_floats |= input_forms.floats;
      value.is_read_quantized |= input_forms.quantized;
    }
  }
}

void Planner::release_after(const Node& node) {
  for (const size_t offset : std::exchange(temporaries_, {})) scratch_.release(offset);
  for (const auto* operands : {&node.inputs, &node.outputs}) {
    for (const tenon_operand& operand : *operands) {
      Value& value = values_[operand.value];
      if (value.last_reader > index_) continue;
      if (value.floats) scratch_.release(*std::exchange(value.floats, {}));
      if (value.quantized) scratch_.release(*std::exchange(value.quantized, {}));
    }
  }
}

uint32_t Planner::rows(const tenon_operand& operand) const {
  return operand.rows == TENON_ROWS_ALL ? bucket_.rows : bucket_.outputs;
}

uint32_t Planner::max_rows(const tenon_operand& operand) const {
  return plugin::max_rows(operand, segment_.limits);
}

uint32_t Planner::sequences() const { return std::min(bucket_.rows, segment_.limits.sequences); }

Rows Planner::floats(const tenon_operand& operand) {
  Address start = 0;
  if (const auto bound = segment_.bindings.find(operand.value); bound != segment_.bindings.end()) {
    start = bound->second;
  } else {
    std::optional<size_t>& offset = values_[operand.value].floats;
    if (!offset) {
      offset = scratch_.allocate(product_of(max_rows(operand), operand.stride, sizeof(float)));
    }
    start = base_ + *offset;
  }
  return {{start + operand.first_column * sizeof(float)}, operand.stride, operand.columns};
}

Rows Planner::floats_if_read(const tenon_operand& output) {
  const Value& value = values_[output.value];
  const bool is_read =
      value.is_read_as_floats || !value.quantized || segment_.bindings.contains(output.value);
  return is_read ? floats(output) : Rows{};
}

Quantized Planner::quantized_if_read(const tenon_operand& output) {
  Value& value = values_[output.value];
  if (!value.is_read_quantized) return {};
  value.quantized = scratch_.allocate(quantized_bytes(max_rows(output), output.columns));
  return *find_quantized(output);
}

std::optional<Quantized> Planner::find_quantized(const tenon_operand& input) const {
  const std::optional<size_t> offset = values_.at(input.value).quantized;
  if (!offset || !is_whole(input)) return std::nullopt;
  return quantized_at(base_ + *offset, max_rows(input), input.columns);
}

Address Planner::temporary(uint64_t bytes) {
  return base_ + temporaries_.emplace_back(scratch_.allocate(bytes));
}

Rows Planner::temporary_rows(uint64_t rows, uint32_t columns) {
  return {{temporary(product_of(rows, columns, sizeof(float)))}, columns, columns};
}

Quantized Planner::temporary_quantized(uint64_t rows, uint32_t columns) {
  return quantized_at(temporary(quantized_bytes(rows, columns)), rows, columns);
}

const Node* Planner::next() const {
  return index_ + 1 < segment_.nodes.size() ? &segment_.nodes[index_ + 1] : nullptr;
}

void Planner::add(const Launch& launch) {
  const auto [x, y, z] = launch.grid;
  if (x == 0 || y == 0 || z == 0) return;
  if (product_of(x, kernels[launch.kernel].threads) > UINT32_MAX ||
      std::max(y, z) > max_grid_side) {
    plugin::refuse(std::string("it is too large for one launch of ") + kernels[launch.kernel].name);
  }
  launches_.push_back(launch);
}

}  // namespace tenon::gpu
