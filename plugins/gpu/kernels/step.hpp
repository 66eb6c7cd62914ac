// A step as the device sees it. Kernels take every count from here, and none from their arguments,
// so that a recorded graph serves each step that fits its grids.
#pragma once

#include "kernels/common.hpp"

namespace tenon {
namespace gpu {

/// The words that a step begins with. The first two are in the order of TENON_ROWS_ALL and _OUTPUT.
/// A record for each row follows them.
TENON_CONSTANT uint32_t step_row_count = 0, step_output_count = 1, step_sequence_count = 2,
                        step_outputs_at = 3, step_sequences_at = 4, step_sequence_words = 5,
                        step_work_lists_at = 6, step_header_words = 8;

TENON_CONSTANT uint32_t row_token = 0, row_position = 1, row_sequence = 2, row_adapter = 3,
                        row_supplied = 4, row_coordinates = 5;

/// The last position that a row sees, for each TENON_AHEAD_ constant.
TENON_CONSTANT uint32_t row_last_visible = 8, ahead_kinds = 3,
                        row_words = row_last_visible + ahead_kinds;

/// A sequence's record ends with the offset of its block table in each group.
TENON_CONSTANT uint32_t sequence_first_row = 0, sequence_end_row = 1, sequence_resume_page = 2,
                        sequence_tables = 3;

/// Split-KV: page p of a sequence belongs to split p % 33. A query's softmax over one split depends
/// on nothing else, and splits are merged in ascending order, by whichever block. With 33, one row
/// of four KV heads has a block for each of an H100's 132 multiprocessors.
TENON_CONSTANT uint32_t kv_splits = 33;

/// The most rows of a step whose splits are divided among blocks.
TENON_CONSTANT uint32_t max_split_rows = 64;

/// Attention for some rows of one sequence: the KV splits `part`, `part + parts` and so on. If
/// there are several parts, the rows leave their partial results in the slots from `first_slot` on.
struct Work {
  uint32_t first_row;
  uint32_t rows;  ///< 0 past the end of the list.
  uint32_t part;
  uint32_t parts;
  uint32_t first_slot;
};

/// A work list has its count, the number of slots in use, the row of each slot, and then the work.
TENON_CONSTANT uint32_t work_count = 0, work_slot_count = 1, work_slot_rows = 2,
                        work_items = work_slot_rows + max_split_rows, work_words = 5;

TENON_CONSTANT uint32_t page_tokens = 32;
TENON_CONSTANT uint32_t no_page = 0xffffffff;

/// The step, from the view of a node that has either all rows or the output rows.
struct Step {
  Pointer<uint32_t> words;
  uint32_t rows;  ///< step_row_count or step_output_count.

#ifdef TENON_DEVICE
  TENON_DEVICE uint32_t row_count() const { return words[rows]; }
  TENON_DEVICE uint32_t sequence_count() const { return words[step_sequence_count]; }

  /// Maps a row of the node to its index among all the step's rows.
  TENON_DEVICE uint32_t step_row(uint32_t row) const {
    return rows == step_row_count ? row : words[words[step_outputs_at] + row];
  }
  TENON_DEVICE uint32_t of_row(uint32_t row, uint32_t field) const {
    return words[step_header_words + step_row(row) * row_words + field];
  }
  TENON_DEVICE uint32_t of_sequence(uint32_t sequence, uint32_t field) const {
    return words[words[step_sequences_at] + sequence * words[step_sequence_words] + field];
  }

  TENON_DEVICE Pointer<uint32_t> work_list(uint32_t list) const {
    return words + words[words[step_work_lists_at] + list];
  }
  TENON_DEVICE Work work(uint32_t list, uint32_t index) const {
    if (index >= work_list(list)[work_count]) return {};
    const Pointer<uint32_t> own = work_list(list) + (work_items + index * work_words);
    return {own[0], own[1], own[2], own[3], own[4]};
  }
#endif
};

/// One layer's paged KV cache or recurrent state.
struct Pages {
  Pointer<uint64_t> addresses;  ///< By page id.
  uint32_t group;

#ifdef TENON_DEVICE
  /// Looks a position up in a sequence's block table. Returns its page's address, or 0 if it has
  /// none.
  TENON_DEVICE uint64_t at(Step step, uint32_t sequence, uint32_t position) const {
    const uint32_t table = step.of_sequence(sequence, sequence_tables + group);
    return of(step.words[table + position / page_tokens]);
  }
  TENON_DEVICE uint64_t of(uint32_t id) const { return id == no_page ? 0 : addresses[id]; }
#endif
};

}  // namespace gpu
}  // namespace tenon
