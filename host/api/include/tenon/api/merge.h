/* Merging LoRA adapters. Since API 1.1. */
#ifndef TENON_API_MERGE_H
#define TENON_API_MERGE_H

#include <tenon/api/model.h>

typedef int32_t tenon_merge_method;
enum { TENON_MERGE_LINEAR = 0, TENON_MERGE_SLERP = 1, TENON_MERGE_TIES = 2 };

typedef struct tenon_merge_options {
  size_t size;
  tenon_on_progress on_progress; /* May be NULL. */
  void* user;
  /* One for each adapter. NULL for a mean (LINEAR) or for ones (TIES). SLERP takes none. */
  const double* weights;
  double position; /* Only for SLERP: from 0, the first adapter, to 1, the second. */
  double density;  /* Only for TIES: the share of each delta to keep, above 0 and at most 1. */
  uint32_t rank;   /* Of the result, up to 4096; 0 for the sum of theirs. */
  tenon_merge_method method;
} tenon_merge_options;

/* [blocks] Merges two or more PEFT folders into a new or empty one. `options` may be NULL. Reports
 * {"matrices", "rank", "error", "worst_error", "worst_matrix"}, where an error is what the rank
 * loses, as a share of the exact result's Frobenius norm. */
TENON_API tenon_error* tenon_adapter_merge(tenon_runtime* runtime, const char* const* adapters,
                                           size_t count, const char* out,
                                           const tenon_merge_options* options, tenon_string* json);

#endif
