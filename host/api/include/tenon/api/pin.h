/* Pin files: the hashes of a model, its adapters and its draft model. Since API 1.1.
 *
 * The settings `lora` and `draft_model` name those. `options` may be NULL. */
#ifndef TENON_API_PIN_H
#define TENON_API_PIN_H

#include <tenon/api/model.h>

/* [blocks] Writes a file for the setting `require_pin`. */
TENON_API tenon_error* tenon_pin_write(tenon_runtime* runtime, const char* name, const char* out,
                                       const tenon_load_options* options);

/* [blocks] Fails, naming the first difference, unless the file pins these bytes and no others. */
TENON_API tenon_error* tenon_pin_check(tenon_runtime* runtime, const char* name,
                                       const char* pin_file, const tenon_load_options* options);

#endif
