// The part of the executor that runs steps.

#include <algorithm>
#include <utility>

#include "core/runtime/executor.hpp"
#include "core/runtime/profiler.hpp"
#include "core/support/error.hpp"

namespace tenon {

Ticket Executor::submit(StageId stage, const Batch& batch) {
  StageState& state = stages_.at(stage);
  const Stage& described = program_.stages()[stage];
  if (state.serial != 0) {
    fail(ErrorKind::invalid_argument, "the stage {} has a step in flight already", described.name);
  }
  check_indices(batch.chunks, state.has_cache);
  const tenon_step& step = state.steps.build(batch.chunks);
  supply_inputs(described, batch.inputs, step);
  if (described.image_input) supply_images(*described.image_input, batch.chunks);
  supply_lookups(state, batch.chunks);
  size_outputs(stage, batch.wanted, step);

  if (profiler_->must_switch()) {
    finish_steps();
    profiler_->switch_timing(plans_);
  }
  profiler_->begin_step();
  run_segments(state, step, batch.between_segments);
  if (profiler_->is_timing()) {
    std::exchange(state.busy, nullptr)->wait();
    profiler_->end_segment(state.end_segment - 1);
    profiler_->end_step(stage, step);
  }
  state.serial = ++last_serial_;
  return {stage, state.serial};
}

Outputs Executor::wait(Ticket ticket) {
  StageState& state = stages_.at(ticket.stage);
  if (ticket.serial == 0 || ticket.serial != state.serial) {
    fail(ErrorKind::invalid_argument, "the ticket is not that of a step in flight");
  }
  if (state.busy != nullptr) finish_steps(state.busy);
  state.serial = 0;
  if (state.failure) std::rethrow_exception(std::exchange(state.failure, nullptr));
  return {state.outputs};
}

/// Values cross between segments through the host, so each but the last is waited for.
void Executor::run_segments(StageState& stage, const tenon_step& step,
                            const std::function<void()>& between) {
  size_t segment = stage.first_segment;
  for (; segment + 1 < stage.end_segment; ++segment) {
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
    if (between) between();
  }
  stage.busy = &enqueue(segment, step, stage.outputs);
}

/// Waits for the steps in flight on one device, or on all. A device reports a failure for its whole
/// queue, so it is drained before it gets another stage's work, to blame the right stage.
void Executor::finish_steps(const Device* device) {
  for (StageState& stage : stages_) {
    if (stage.busy == nullptr || (device != nullptr && stage.busy != device)) continue;
    try {
      std::exchange(stage.busy, nullptr)->wait();
    } catch (...) {
      stage.failure = std::current_exception();
    }
  }
}

void Executor::supply_inputs(const Stage& stage, std::span<const InputRows> inputs,
                             const tenon_step& step) {
  if (inputs.size() > stage.inputs.size()) {
    fail(ErrorKind::invalid_argument, "the stage {} takes {} inputs, but was given {}", stage.name,
         stage.inputs.size(), inputs.size());
  }
  for (const Port& port : stage.inputs) {
    const ValueInfo& value = graph().values()[port.value];
    const auto given = std::ranges::find(inputs, port.name, &InputRows::name);
    if (given == inputs.end() ||
        given->values.size() != size_t{value.rows_in(step)} * value.columns) {
      fail(ErrorKind::invalid_argument, "the stage {} needs {} rows of {} columns for its input {}",
           stage.name, value.rows_in(step), value.columns, port.name);
    }
    std::ranges::copy(given->values, host_value(port.value).begin());
  }
}

void Executor::supply_images(ValueId input, std::span<const Chunk> chunks) {
  const size_t columns = graph().values()[input].columns;
  float* chunk_rows = host_value(input).data();
  for (const Chunk& chunk : chunks) {
    const size_t chunk_end = chunk.first_position + chunk.tokens.size();
    for (const ImageSpan& span : chunk.images) {
      const size_t first = std::max(span.first, chunk.first_position);
      const size_t end = std::min<size_t>(span.end(), chunk_end);
      if (first >= end) continue;
      if (span.features.size() != span.count * columns) {
        fail(ErrorKind::invalid_argument, "the image at position {} lacks its features", first);
      }
      std::copy_n(&span.features[(first - span.first) * columns], (end - first) * columns,
                  chunk_rows + (first - chunk.first_position) * columns);
    }
    chunk_rows += chunk.tokens.size() * columns;
  }
}

void Executor::supply_lookups(StageState& stage, std::span<const Chunk> chunks) {
  for (const auto& [input, fill] : stage.lookups) {
    std::span<float> rows = host_value(input);
    for (const Chunk& chunk : chunks) {
      std::vector<TokenId>& tokens = lookup_tokens_;
      tokens.clear();
      for (const std::span<const TokenId> piece : chunk.earlier) {
        const auto latest = piece.last(std::min(piece.size(), Lookup::max_lookback));
        tokens.insert(tokens.end(), latest.begin(), latest.end());
      }
      const size_t first = tokens.size();
      if (first < std::min<size_t>(chunk.first_position, Lookup::max_lookback)) {
        fail(ErrorKind::invalid_argument, "the chunk at {} lacks the tokens before it",
             chunk.first_position);
      }
      tokens.insert(tokens.end(), chunk.tokens.begin(), chunk.tokens.end());
      const size_t floats = chunk.tokens.size() * graph().values()[input].columns;
      fill(tokens, first, rows.first(floats));
      rows = rows.subspan(floats);
    }
  }
}

void Executor::size_outputs(StageId stage, std::span<const WantedRows> wanted,
                            const tenon_step& step) {
  const std::vector<Port>& ports = program_.stages()[stage].outputs;
  for (size_t index = 0; index < ports.size(); ++index) {
    const auto& [name, id] = ports[index];
    const ValueInfo& value = graph().values()[id];
    const auto limit = std::ranges::find(wanted, name, &WantedRows::name);
    const size_t rows =
        std::min(value.rows_in(step), limit != wanted.end() ? limit->rows : UINT32_MAX);
    stages_[stage].outputs[index].values = host_value(id).first(rows * value.columns);
  }
}

/// A stage's last segment gets its `outputs`, and downloads only their rows: no later segment can
/// need the rest.
Device& Executor::enqueue(size_t segment, const tenon_step& step,
                          std::span<const OutputRows> outputs) {
  Device& device = *placement_.devices[placement_.segments[segment].device];
  finish_steps(&device);
  const Boundaries::Bindings& boundary = boundaries_.segments[segment];
  for (const Boundaries::Copy& copy : boundary.uploads) {
    const std::span<std::byte> from = live_bytes(copy, step);
    if (!from.empty()) device.upload(slots_[copy.device_slot].buffer.get(), from);
  }
  device.run(plans_[segment].get(), step);
  for (const Boundaries::Copy& copy : boundary.downloads) {
    std::span<std::byte> to = live_bytes(copy, step);
    for (const OutputRows& output : outputs) {
      const std::span<std::byte> wanted = std::as_writable_bytes(output.values);
      if (wanted.data() == to.data()) to = wanted;
    }
    device.download(to, slots_[copy.device_slot].buffer.get());
  }
  return device;
}

/// Plugins do not check token ids or page ids, so no bad one may reach them.
void Executor::check_indices(std::span<const Chunk> chunks, bool has_cache) const {
  for (const Chunk& chunk : chunks) {
    for (const TokenId token : chunk.tokens) check_token(token, token_count_);
    if (!has_cache) continue;
    for (size_t group = 0; group < graph().page_groups().size(); ++group) check_pages(chunk, group);
  }
}

void Executor::check_pages(const Chunk& chunk, size_t group) const {
  const Retention& retention = graph().page_groups()[group];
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
  const ValueInfo& value = graph().values()[copy.value];
  size_t rows = value.rows_in(step);
  while (value.is_sparse && rows > 0 && step.supplied[rows - 1] == 0) --rows;
  return {slots_[copy.host_slot].host.get(), rows * value.columns * sizeof(float)};
}

}  // namespace tenon
