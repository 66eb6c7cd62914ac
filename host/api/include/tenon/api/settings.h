/* Reading settings back, without starting a runtime. Since API 1.1. */
#ifndef TENON_API_SETTINGS_H
#define TENON_API_SETTINGS_H

#include <tenon/api/runtime.h>

typedef struct tenon_settings tenon_settings;

/* [any] Reads and checks the settings that a runtime would get from `options`, which may be NULL.
 * It starts no thread, and calls none of the options' callbacks. */
TENON_API tenon_error* tenon_settings_read(const tenon_runtime_options* options,
                                           tenon_settings** settings);

/* [any] A key's value, or each value of a list, or none if it is unset and has no fixed default.
 * Paths are absolute, sizes are in bytes, and times are in seconds. Only the items of `lora` and
 * `server.models` have names. `backends.options` and `backends.place` fail as UNSUPPORTED. */
TENON_API tenon_error* tenon_settings_get(const tenon_settings* settings, const char* key,
                                          tenon_list* values);

/* [last] */
TENON_API void tenon_settings_release(tenon_settings* settings);

#endif
