/* Quantizing a model, and the importance matrix that guides it. Since API 1.1.
 *
 * `name` is as for tenon_model_load. The setting `require_pin` applies, and `lora` does not. */
#ifndef TENON_API_QUANTIZE_H
#define TENON_API_QUANTIZE_H

#include <tenon/api/model.h>

/* [any] Each item's name is a type such as "Q4_K_M", and its value is the tensor type that most
 * matrices then get. */
TENON_API tenon_error* tenon_quantize_list_types(tenon_list* types);

typedef struct tenon_quantize_options {
  size_t size;
  tenon_on_progress on_progress; /* May be NULL. */
  void* user;
  const char* type;    /* In either letter case. NULL for "Q4_K_M". */
  const char* imatrix; /* May be NULL. A file from tenon_imatrix_collect or llama.cpp. */
  /* Types for some matrices, by a shell pattern: {"*.attn_v.*", "q8_0"}. The last match wins. */
  const tenon_item* tensor_types;
  size_t tensor_type_count;
} tenon_quantize_options;

/* [blocks] Writes a model as a GGUF file. `options` may be NULL. Reports {"bytes", "elements",
 * "types": {TYPE: {"tensors", "bytes"}}}. */
TENON_API tenon_error* tenon_quantize(tenon_runtime* runtime, const char* name, const char* out,
                                      const tenon_quantize_options* options, tenon_string* json);

typedef struct tenon_imatrix_options {
  size_t size;
  tenon_on_progress on_progress; /* May be NULL. */
  void* user;
  const char* text; /* The calibration text. */
  size_t text_length;
  const char* dataset; /* May be NULL. Where the text is from; the file records its last part. */
  uint64_t window;     /* The tokens in each fresh sequence; 0 for 512, or a shorter context. */
  uint64_t max_tokens; /* How much of the text to use; 0 for all. */
} tenon_imatrix_options;

/* [blocks] Runs a model on a text, and writes how large each matrix's inputs were, as GGUF. Reports
 * {"matrices", "tokens"}. */
TENON_API tenon_error* tenon_imatrix_collect(tenon_runtime* runtime, const char* name,
                                             const char* out, const tenon_imatrix_options* options,
                                             tenon_string* json);

#endif
