#include "core/runtime/step.hpp"

#include <algorithm>

#include "core/support/error.hpp"

namespace tenon {

StepBuilder::StepBuilder(const tenon_limits& limits, std::span<const Retention> groups)
    : limits_(limits),
      page_groups_(static_cast<uint32_t>(groups.size())),
      recurrent_group_(std::ranges::find_if(groups, &Retention::recurrent) - groups.begin()) {
  tokens_.reserve(limits.rows);
  positions_.reserve(limits.rows);
  row_offsets_.reserve(limits.sequences + 1);
  output_rows_.reserve(limits.outputs);
  page_tables_.reserve(groups.size() * limits.sequences);
  adapters_.reserve(limits.sequences);
  resume_pages_.reserve(limits.sequences);
  span_ends_.reserve(limits.rows);
  coordinates_.reserve(size_t{limits.rows} * TENON_AXES);
  supplied_.reserve(limits.rows);
}

const tenon_step& StepBuilder::build(std::span<const Chunk> chunks) {
  if (chunks.empty() || chunks.size() > limits_.sequences) {
    fail(ErrorKind::invalid_argument, "a step has {} sequences, but must have 1 to {}",
         chunks.size(), limits_.sequences);
  }
  tokens_.clear();
  positions_.clear();
  output_rows_.clear();
  page_tables_.clear();
  adapters_.clear();
  resume_pages_.clear();
  span_ends_.clear();
  coordinates_.clear();
  supplied_.clear();
  row_offsets_.assign(1, 0);
  for (const Chunk& chunk : chunks) append(chunk);
  for (uint32_t group = 0; group < page_groups_; ++group) {
    for (const Chunk& chunk : chunks) page_tables_.push_back(chunk.pages[group].data());
  }

  step_ = {.size = sizeof(tenon_step),
           .row_count = static_cast<uint32_t>(tokens_.size()),
           .sequence_count = static_cast<uint32_t>(chunks.size()),
           .output_count = static_cast<uint32_t>(output_rows_.size()),
           .tokens = tokens_.data(),
           .positions = positions_.data(),
           .row_offsets = row_offsets_.data(),
           .output_rows = output_rows_.data(),
           .page_tables = page_tables_.data(),
           .group_count = page_groups_,
           .adapters = adapters_.data(),
           .resume_pages = resume_pages_.data(),
           .span_ends = span_ends_.data(),
           .coordinates = coordinates_.data(),
           .supplied = supplied_.data()};
  return step_;
}

void StepBuilder::append(const Chunk& chunk) {
  const size_t rows = chunk.tokens.size();
  const size_t end = chunk.first_position + rows;
  if (rows == 0 || chunk.outputs > rows) {
    fail(ErrorKind::invalid_argument, "a chunk of {} rows has {} outputs", rows, chunk.outputs);
  }
  for (const std::span<const uint32_t> table : std::span(chunk.pages).first(page_groups_)) {
    if (table.size() >= pages_for(end)) continue;
    fail(ErrorKind::invalid_argument, "a chunk that ends at {} has {} pages", end, table.size());
  }
  if (tokens_.size() + rows > limits_.rows ||
      output_rows_.size() + chunk.outputs > limits_.outputs || end > limits_.context) {
    fail(ErrorKind::invalid_argument,
         "a step exceeds its limits of {} rows, {} outputs and {} positions", limits_.rows,
         limits_.outputs, limits_.context);
  }
  for (uint32_t i = 0; i < rows; ++i) {
    if (i >= rows - chunk.outputs) output_rows_.push_back(static_cast<uint32_t>(tokens_.size()));
    append_row(chunk, chunk.first_position + i);
  }
  row_offsets_.push_back(static_cast<uint32_t>(tokens_.size()));
  adapters_.push_back(chunk.adapter);
  const bool resumes = recurrent_group_ < page_groups_ && chunk.first_position > 0;
  resume_pages_.push_back(chunk.resume_page.value_or(
      resumes ? chunk.pages[recurrent_group_][(chunk.first_position - 1) / page_tokens] : no_page));
}

void StepBuilder::append_row(const Chunk& chunk, uint32_t position) {
  const ImageSpan* span = span_up_to(chunk.images, position);
  const bool is_image = span != nullptr && position < span->end();
  const auto chunk_end = static_cast<uint32_t>(chunk.first_position + chunk.tokens.size());
  const Coordinates coordinates =
      span != nullptr ? span->coordinates_at(position) : Coordinates{position, position, position};
  tokens_.push_back(is_image ? span->token : chunk.tokens[position - chunk.first_position]);
  positions_.push_back(position);
  span_ends_.push_back(is_image ? std::min(span->end(), chunk_end) - 1 : position);
  coordinates_.insert(coordinates_.end(), coordinates.begin(), coordinates.end());
  supplied_.push_back(is_image ? 1 : 0);
}

}  // namespace tenon
