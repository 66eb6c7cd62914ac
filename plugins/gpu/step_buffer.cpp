#include "step_buffer.hpp"

#include <algorithm>

#include <tenon/plugin/node.hpp>

#include "ops/ops.hpp"
#include "sizes.hpp"

namespace tenon::gpu {

static_assert(step_row_count == TENON_ROWS_ALL && step_output_count == TENON_ROWS_OUTPUT);
static_assert(row_last_visible == row_coordinates + TENON_AXES);

namespace {

/// Adds the node's schedule, unless it is there already, and returns its index.
uint32_t enlist(std::vector<AttentionSchedule>& schedules, const Node& node,
                const Segment& segment) {
  const AttentionSchedule own(node, segment.traits);
  const auto index = std::ranges::find(schedules, own) - schedules.begin();
  if (index == std::ssize(schedules)) schedules.push_back(own);
  return static_cast<uint32_t>(index);
}

uint64_t bytes_for(const tenon_limits& limits, uint32_t groups,
                   std::span<const AttentionSchedule> schedules) {
  const uint64_t tables = product_of(groups, 1 + divide_up(limits.context, page_tokens));
  uint64_t words = step_header_words + product_of(limits.rows, row_words) + limits.outputs +
                   product_of(limits.sequences, sequence_tables + tables);
  for (const AttentionSchedule& schedule : schedules) {
    words += 1 + work_items + product_of(schedule.max_work(limits.rows, limits), work_words);
  }
  return narrowed(words) * sizeof(uint32_t);
}

void describe_row(const tenon_step& step, uint32_t sequence, uint32_t row, uint32_t* record) {
  record[row_token] = step.tokens[row];
  record[row_position] = step.positions[row];
  record[row_sequence] = sequence;
  record[row_adapter] = step.adapters[sequence];
  uint32_t* last_visible = record + row_last_visible;
  last_visible[TENON_AHEAD_NOTHING] = step.positions[row];
  last_visible[TENON_AHEAD_SEQUENCE] = step.positions[step.row_offsets[sequence + 1] - 1];
  if (!TENON_HAS_FIELD(tenon_step, &step, supplied)) return;
  last_visible[TENON_AHEAD_SPAN] = step.span_ends[row];
  record[row_supplied] = step.supplied[row];
  std::copy_n(step.coordinates + size_t{row} * TENON_AXES, TENON_AXES, record + row_coordinates);
}

}  // namespace

uint64_t StepBuffer::measure(const Segment& segment) {
  std::vector<AttentionSchedule> schedules;
  for (const Node& node : segment.nodes) {
    if (is_attention(node)) enlist(schedules, node, segment);
  }
  return bytes_for(segment.limits, segment.page_groups, schedules);
}

void StepBuffer::reserve(Segment& segment) {
  const uint32_t groups = std::max(segment.page_groups, groups_);
  std::vector<AttentionSchedule> schedules = schedules_;
  for (Node& node : segment.nodes) {
    if (is_attention(node)) node.work_list = enlist(schedules, node, segment);
  }
  if (const uint64_t bytes = bytes_for(segment.limits, groups, schedules);
      bytes > allocation_.bytes()) {
    allocation_ = memory_.allocate(bytes);
    memory_.note_move();
    uploaded_.clear();
  }
  groups_ = groups;
  schedules_ = std::move(schedules);
}

void StepBuffer::upload(const tenon_step& step) {
  const uint32_t groups = std::min(groups_, step.group_count);
  const uint32_t sequence_words = sequence_tables + groups;
  const uint32_t outputs_at = step_header_words + step.row_count * row_words;
  const uint32_t sequences_at = outputs_at + step.output_count;
  words_.assign(sequences_at + step.sequence_count * sequence_words, 0);
  words_[step_row_count] = step.row_count;
  words_[step_output_count] = step.output_count;
  words_[step_sequence_count] = step.sequence_count;
  words_[step_outputs_at] = outputs_at;
  words_[step_sequences_at] = sequences_at;
  words_[step_sequence_words] = sequence_words;
  std::copy_n(step.output_rows, step.output_count, words_.begin() + outputs_at);

  for (uint32_t sequence = 0; sequence < step.sequence_count; ++sequence) {
    const uint32_t first = step.row_offsets[sequence];
    const uint32_t end = step.row_offsets[sequence + 1];
    for (uint32_t row = first; row < end; ++row) {
      describe_row(step, sequence, row, &words_[step_header_words + row * row_words]);
    }
    const uint32_t record = sequences_at + sequence * sequence_words;
    words_[record + sequence_first_row] = first;
    words_[record + sequence_end_row] = end;
    words_[record + sequence_resume_page] = step.resume_pages[sequence];
    for (uint32_t group = 0; group < groups; ++group) {
      const uint32_t* table = plugin::page_table(step, group, sequence);
      words_[record + sequence_tables + group] = narrowed(words_.size());
      words_.insert(words_.end(), table, table + step.positions[end - 1] / page_tokens + 1);
    }
  }
  words_[step_work_lists_at] = narrowed(words_.size());
  words_.resize(words_.size() + schedules_.size());
  for (size_t i = 0; i < schedules_.size(); ++i) {
    words_[words_[step_work_lists_at] + i] = narrowed(words_.size());
    schedules_[i].append_work(step, words_);
  }
  if (words_ == uploaded_) return;
  if (words_.size() * sizeof(uint32_t) > allocation_.bytes()) {
    throw plugin::Failure(TENON_CODE_INVALID, "the step is beyond the limits of the plan");
  }
  uploaded_.clear();
  memory_.driver()->upload(allocation_.address(), std::as_bytes(std::span(words_)));
  std::swap(words_, uploaded_);
}

}  // namespace tenon::gpu
