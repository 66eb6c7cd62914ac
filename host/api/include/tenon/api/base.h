/* Versions, handles, errors and returned data. tenon.h has the rules that every call follows. */
#ifndef TENON_API_BASE_H
#define TENON_API_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A program runs with any library of the same major and of this minor or a later one. */
#define TENON_API_MAJOR 1
#define TENON_API_MINOR 1

#ifdef __cplusplus
#define TENON_API extern "C" __attribute__((visibility("default")))
#else
#define TENON_API __attribute__((visibility("default")))
#endif

typedef struct tenon_error tenon_error;
typedef struct tenon_runtime tenon_runtime;
typedef struct tenon_model tenon_model;
typedef struct tenon_tokenizer tenon_tokenizer;
typedef struct tenon_reply_format tenon_reply_format;
typedef struct tenon_request tenon_request;
typedef struct tenon_event_queue tenon_event_queue;

/* [any] The loaded library's release, such as "1.0.0", and the API version that it provides. */
TENON_API const char* tenon_version(void);
TENON_API uint32_t tenon_api_major(void);
TENON_API uint32_t tenon_api_minor(void);

typedef int32_t tenon_error_kind;
enum {
  TENON_ERROR_NONE = 0,
  TENON_ERROR_INVALID_ARGUMENT = 1, /* A bad argument, setting or request. */
  TENON_ERROR_INVALID_FILE = 2,
  TENON_ERROR_NOT_FOUND = 3,
  TENON_ERROR_UNSUPPORTED = 4, /* Valid input that this build cannot handle. */
  TENON_ERROR_OUT_OF_MEMORY = 5,
  TENON_ERROR_IO = 6,
  TENON_ERROR_BACKEND = 7,
  TENON_ERROR_CANCELLED = 8,
  TENON_ERROR_INTERNAL = 9
};

/* [any] NULL gives NONE and "". The message lasts as long as the error. */
TENON_API tenon_error_kind tenon_error_get_kind(const tenon_error* error);
TENON_API const char* tenon_error_get_message(const tenon_error* error);
/* [last] */
TENON_API void tenon_error_release(tenon_error* error);

typedef int32_t tenon_token;
enum { TENON_NO_TOKEN = -1 };

/* Text that you own. A NUL follows its `length` bytes. */
typedef struct tenon_string {
  char* data;
  size_t length;
} tenon_string;

/* Token ids that you own. */
typedef struct tenon_tokens {
  tenon_token* ids;
  size_t count;
} tenon_tokens;

typedef struct tenon_item {
  const char* name; /* "" if it has none. */
  const char* value;
} tenon_item;

/* Named strings that you own. Unlike JSON, they keep the exact bytes of a path. Since 1.1. */
typedef struct tenon_list {
  tenon_item* items;
  size_t count;
} tenon_list;

/* [last] Each frees the contents and leaves the struct empty. */
TENON_API void tenon_string_release(tenon_string* string);
TENON_API void tenon_tokens_release(tenon_tokens* tokens);
TENON_API void tenon_list_release(tenon_list* list);

#endif
