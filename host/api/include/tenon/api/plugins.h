/* Starting, installing and checking plugins. runtime.h lists them. Since API 1.1. */
#ifndef TENON_API_PLUGINS_H
#define TENON_API_PLUGINS_H

#include <tenon/api/model.h>

/* [blocks] Probes and starts the backends that the settings choose, which the first load would do
 * otherwise. Fails as that load would. */
TENON_API tenon_error* tenon_runtime_start_backends(tenon_runtime* runtime);

enum { TENON_PLUGIN_SYSTEM = 1 /* In the system's plugin folder, not the user's. */ };

/* [blocks] Probes the plugin at `path` (its manifest, library or folder), and copies it into a
 * plugin folder. Reports {"name", "version", "manifest"}. */
TENON_API tenon_error* tenon_plugin_install(tenon_runtime* runtime, const char* path,
                                            uint64_t flags, tenon_string* json);

/* [blocks] Undoes an install, and refuses a plugin that came another way. Reports {"manifest"}. */
TENON_API tenon_error* tenon_plugin_remove(tenon_runtime* runtime, const char* name, uint64_t flags,
                                           tenon_string* json);

typedef struct tenon_check_options {
  size_t size;
  /* May be NULL. At stage CHECKING, `file` is the case or the model that is about to run. It is ""
   * after the last, as the plugin is about to be shut down. */
  tenon_on_progress on_progress;
  void* user;
  const char* filter; /* May be NULL. Only this case, or those under this name: "linear/q4_k". */
  const char* model;  /* May be NULL. A model to compare node by node, in place of the cases. */
  uint64_t seed;      /* With a case's name, it fixes that case's data. */
  uint64_t device;    /* Which of the plugin's devices. */
} tenon_check_options;

/* [blocks] Tests a plugin, given by name or path, against the reference. `options` may be NULL.
 * It runs the plugin in this process with no probe, so use a child process to outlive a crash.
 * Wrong results are no error. Reports {"plugin", "passed"} with either
 *   "ops": [{"op", "passed", "failed", "refused"}], "cases": [{"name", "outcome", "detail"}], or
 *   "nodes", "checked", "divergence": null or {"node", "op", "detail"}. */
TENON_API tenon_error* tenon_plugin_check(tenon_runtime* runtime, const char* plugin,
                                          const tenon_check_options* options, tenon_string* json);

#endif
