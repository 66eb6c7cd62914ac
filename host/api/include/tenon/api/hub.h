/* Models on the Hugging Face hub, and the cache that they are downloaded to. Since API 1.1. */
#ifndef TENON_API_HUB_H
#define TENON_API_HUB_H

#include <tenon/api/model.h>

/* [blocks] Downloads "owner/repo[@REVISION][:QUANT]", or brings it up to date and checks its
 * hashes. Gives the GGUF file or the folder. `options` may be NULL. */
TENON_API tenon_error* tenon_hub_pull(tenon_runtime* runtime, const char* name,
                                      const tenon_load_options* options, tenon_string* path);

/* [blocks] What the cache holds: {"folder", "repositories": [{"repository", "bytes",
 * "partial_bytes", "models": [{"name", "bytes", "whole"}]}]}. */
TENON_API tenon_error* tenon_hub_list(tenon_runtime* runtime, tenon_string* json);

enum { TENON_REMOVE_DRY_RUN = 1 /* Only report what would be removed. */ };

/* [blocks] Removes all of "owner/repo" from the cache, or only its "@REVISION" or its ":QUANT".
 * Reports {"bytes", "weight_files"}. Fails while another program is writing to the repository. */
TENON_API tenon_error* tenon_hub_remove(tenon_runtime* runtime, const char* name, uint64_t flags,
                                        tenon_string* json);

#endif
