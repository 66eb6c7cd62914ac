/* A step: the rows that one pass through the model computes. */
#ifndef TENON_ABI_STEP_H
#define TENON_ABI_STEP_H

#include <tenon/abi/base.h>

/* The maxima that a plan is compiled against. */
typedef struct tenon_limits {
  uint32_t size;
  uint32_t rows;
  uint32_t sequences;
  uint32_t outputs;
  uint32_t context; /* Every position is below it. */

  /* Since 1.1. The coarsest precision class that the host accepts, as a static string, or NULL for
   * any. A plugin with kernels of several classes chooses by it, in `supports` and `compile` alike.
   */
  const char* min_precision;
} tenon_limits;

/* The axes of multimodal RoPE (M-RoPE). */
enum { TENON_AXIS_TIME = 0, TENON_AXIS_Y = 1, TENON_AXIS_X = 2, TENON_AXES = 3 };

/* Rows are grouped by sequence. Each sequence has at least one, at consecutive positions. Nothing
 * tells prefill from decode: a row's result may not depend on the rest of its step.
 * The host owns the step and its arrays, and keeps them valid until it has waited for the run.
 * It fills every array, whether or not a node of the plan reads it. */
typedef struct tenon_step {
  uint32_t size;
  uint32_t row_count;
  uint32_t sequence_count;
  uint32_t output_count;

  const uint32_t* tokens;      /* [row_count] */
  const uint32_t* positions;   /* [row_count] */
  const uint32_t* row_offsets; /* [sequence_count + 1]: where each sequence's rows begin. */
  const uint32_t* output_rows; /* [output_count], ascending: the rows that need logits. */

  /* [group_count][sequence_count]: each sequence's block table, up to the page of its last row.
   * Sequences may share a page that none of them writes in this step. */
  const uint32_t* const* page_tables;
  uint32_t group_count;

  const uint32_t* adapters; /* [sequence_count]: each sequence's adapter, from 1; 0 for none. */

  /* [sequence_count]: the page with the recurrent state that each starts from, or TENON_NO_PAGE
   * for zeros. It need not be in the sequence's table. */
  const uint32_t* resume_pages;

  /* Since 1.1. A span is the rows of an image, or one row of text. */
  const uint32_t* span_ends;   /* [row_count]: the span's last position, within this step. */
  const uint32_t* coordinates; /* [row_count][TENON_AXES]: the positions that rope/2 rotates by. */
  const uint32_t* supplied;    /* [row_count]: 1 in an image, whose tokens are padding; else 0. */
} tenon_step;

#endif
