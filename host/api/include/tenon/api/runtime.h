/* A runtime: the settings, plugins and compute threads that its models share. */
#ifndef TENON_API_RUNTIME_H
#define TENON_API_RUNTIME_H

#include <tenon/api/base.h>

typedef int32_t tenon_log_level;
enum { TENON_LOG_DEBUG = 0, TENON_LOG_INFO = 1, TENON_LOG_WARNING = 2, TENON_LOG_ERROR = 3 };

/* A key of the config file, with dots between its parts, and its value as text. Since 1.1, the
 * placement rules of `backends.place` may be given too, as a TOML array of inline tables:
 * [{ops = ["attention"], layers = "0-7", backend = "cpu"}] */
typedef struct tenon_setting {
  const char* key;
  const char* value;
  const char* origin; /* May be NULL. What errors call it, such as "--threads". */
} tenon_setting;

enum {
  TENON_RUNTIME_ENVIRONMENT = 1, /* Read the TENON_* variables, which win over the file. */
  TENON_RUNTIME_DEFAULT_CONFIG =
      2 /* If no `config_file`: TENON_CONFIG, else the tenon.toml files. */
};

typedef struct tenon_runtime_options {
  size_t size;
  uint64_t flags;                /* TENON_RUNTIME_*. */
  const char* config_file;       /* May be NULL. */
  const tenon_setting* settings; /* These win over the variables and the file. */
  size_t setting_count;
  /* May be NULL. Gets the setting `log_level` and above, on any thread, or on several at once. */
  void (*on_log)(void* user, tenon_log_level level, const char* message);
  void* user;
  void (*release_user)(void* user); /* May be NULL. Called once, after the last `on_log`. */
  /* The bytes for all its models and requests; 0 for the setting `memory_limit`, or else 80% of the
   * machine's. Since 1.1. */
  uint64_t memory_budget;
} tenon_runtime_options;

/* [blocks] `options` may be NULL. Runtimes are independent of each other. */
TENON_API tenon_error* tenon_runtime_create(const tenon_runtime_options* options,
                                            tenon_runtime** runtime);

/* [last] No `on_log` starts after this. Outside a callback, it waits for those that are running. */
TENON_API void tenon_runtime_release(tenon_runtime* runtime);

/* [blocks] Every plugin that was found, with its devices or why it was refused, as a JSON array. */
TENON_API tenon_error* tenon_runtime_list_plugins(tenon_runtime* runtime, tenon_string* json);

#endif
