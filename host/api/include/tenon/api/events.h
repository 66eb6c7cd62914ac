/* Polling for the events of requests, in place of callbacks. Since API 1.1.
 *
 * Submit with a tenon_callbacks that has only `queue` and `user` set. A queue serves any number of
 * requests, of any models. Each request's events come in the order of its callbacks. */
#ifndef TENON_API_EVENTS_H
#define TENON_API_EVENTS_H

#include <tenon/api/request.h>

enum {
  TENON_POLL_LOGPROBS = 1, /* Its requests behave as if they had `on_logprobs`. */
  TENON_POLL_LOGITS = 2    /* And as if they had `on_logits`. */
};

typedef struct tenon_event_queue_options {
  size_t size;
  uint64_t flags; /* TENON_POLL_*. Without them, it gets the other kinds of event. */
  /* What waiting events may take; 0 for 64 MiB. A model waits for room in a full queue. If nobody
   * polls for a second, a request that finds it full is cancelled instead: it keeps its earlier
   * events, and its FINISH has the reason FAILED and an OUT_OF_MEMORY error. A FINISH always fits,
   * as does any event in an empty queue. */
  uint64_t max_bytes;
} tenon_event_queue_options;

/* [any] `options` may be NULL. */
TENON_API tenon_error* tenon_event_queue_create(const tenon_event_queue_options* options,
                                                tenon_event_queue** queue);

/* [last] Its requests run on, and their events are dropped. */
TENON_API void tenon_event_queue_release(tenon_event_queue* queue);

/* Each stands for the callback of the same name, and fills the fields that are listed. */
typedef int32_t tenon_event_kind;
enum {
  TENON_EVENT_NONE = 0, /* The time ran out. */
  TENON_EVENT_START = 1,
  TENON_EVENT_LOGPROBS = 2,  /* `logprobs` */
  TENON_EVENT_PART = 3,      /* `part`, `text`, `length`; only with a reply format. */
  TENON_EVENT_TOKEN = 4,     /* `token`, `text`, `length` */
  TENON_EVENT_LOGITS = 5,    /* `position`, `values`, `count` */
  TENON_EVENT_EMBEDDING = 6, /* `values`, `count` */
  TENON_EVENT_FINISH = 7     /* `result`, `error` */
};

/* What it points to is the queue's, and lasts until the next poll or the queue's release. */
typedef struct tenon_event {
  size_t size;
  void* user; /* That of the request's tenon_callbacks. */
  tenon_event_kind kind;
  tenon_token token;
  tenon_part_kind part;
  uint32_t position;
  const char* text; /* A NUL follows its `length` bytes. */
  size_t length;
  const float* values;
  size_t count;
  const tenon_logprobs* logprobs;
  const tenon_result* result;
  const tenon_error* error; /* NULL unless the reason is FAILED. */
} tenon_event;

/* [blocks, one thread at a time] Takes the oldest event, waiting up to `timeout_ms` or
 * TENON_WAIT_FOREVER for one. With a timeout of 0 it also works inside a callback. Releasing a
 * request stops its events, FINISH included, but leaves those that are queued already. Set
 * `event->size` first. */
TENON_API tenon_error* tenon_event_queue_poll(tenon_event_queue* queue, int32_t timeout_ms,
                                              tenon_event* event);

/* [any] A file descriptor for poll, epoll or kqueue, which is readable while events are waiting.
 * It is the queue's: do not read or close it, and stop watching it before the queue's release. */
TENON_API tenon_error* tenon_event_queue_get_fd(tenon_event_queue* queue, int* fd);

#endif
