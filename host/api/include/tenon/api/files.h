/* Finding and examining a model's files, without loading its weights. Since API 1.1.
 *
 * `name` and `options` are as for tenon_model_load, and a call that takes both downloads as a load
 * does. */
#ifndef TENON_API_FILES_H
#define TENON_API_FILES_H

#include <tenon/api/model.h>

/* [blocks] The GGUF file or the folder that a name stands for. */
TENON_API tenon_error* tenon_model_locate(tenon_runtime* runtime, const char* name,
                                          const tenon_load_options* options, tenon_string* path);

/* [blocks] The paths of the model's files, and of the adapters, pin files and config files that go
 * with it. An item's name is "model", "adapter", "pin" or "config". */
TENON_API tenon_error* tenon_model_list_files(tenon_runtime* runtime, const char* name,
                                              const tenon_load_options* options, tenon_list* files);

/* [blocks] What a model is, and whether it runs here: {"path", "architecture", "shape",
 * "chat_template", "tensors", "elements", "types", "tokenizer_error", "chat_template_error",
 * "runs", "load_error"}. It fails only if the tensors cannot be listed; other faults are in the
 * report. */
TENON_API tenon_error* tenon_model_inspect(tenon_runtime* runtime, const char* name,
                                           const tenon_load_options* options, tenon_string* json);

/* [any] What to call a model: its folder's name, its file's without the shard number and ".gguf",
 * or else `name` itself. Fails if that is neither a path that exists nor a repository's name. */
TENON_API tenon_error* tenon_model_short_name(const char* name, tenon_string* short_name);

/* [any] The paths of the models in a folder and its subfolders, two levels deep. An item's name is
 * the model's short name, after its subfolder's: "owner/repo". */
TENON_API tenon_error* tenon_model_search(const char* folder, tenon_list* models);

#endif
