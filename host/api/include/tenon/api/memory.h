/* A runtime's one account of the host's memory. Since API 1.1. */
#ifndef TENON_API_MEMORY_H
#define TENON_API_MEMORY_H

#include <tenon/api/runtime.h>

typedef struct tenon_memory_account {
  size_t size;
  uint64_t budget_bytes;
  uint64_t model_bytes;       /* What the loaded models have reserved. */
  uint64_t spare_cache_bytes; /* What their caches have borrowed, until a load needs it. */
  uint64_t request_bytes;     /* Prompts, grammars and the application's reservations. */
  /* What requests can have. The last quarter is for reservations of up to 256 KiB. */
  uint64_t request_allowance_bytes;
  /* The budget holds while `model_bytes` is at most this. Loads are not checked against it. */
  uint64_t model_limit_bytes;
} tenon_memory_account;

/* [any] Set `account->size` first. */
TENON_API tenon_error* tenon_runtime_get_memory(const tenon_runtime* runtime,
                                                tenon_memory_account* account);

/* Memory that the application holds for a request, such as its body. It may outlive the runtime. */
typedef struct tenon_reservation tenon_reservation;

/* [any] Counts `bytes` in the account, and allocates nothing. Fails as OUT_OF_MEMORY if there is no
 * room. */
TENON_API tenon_error* tenon_reservation_create(const tenon_runtime* runtime, uint64_t bytes,
                                                tenon_reservation** reservation);

/* [any, one thread at a time] It keeps its size if this fails. Shrinking never fails. */
TENON_API tenon_error* tenon_reservation_resize(tenon_reservation* reservation, uint64_t bytes);

/* [last] */
TENON_API void tenon_reservation_release(tenon_reservation* reservation);

#endif
