/* A request that was submitted: its callbacks, its result and its end. */
#ifndef TENON_API_REQUEST_H
#define TENON_API_REQUEST_H

#include <tenon/api/reply.h>

typedef int32_t tenon_finish_reason;
enum {
  TENON_FINISH_NONE = 0, /* Not finished yet. */
  TENON_FINISH_END_TOKEN = 1,
  TENON_FINISH_STOP_STRING = 2,
  TENON_FINISH_LENGTH = 3, /* It reached max_tokens, the context's end or the last logits,
                            * or its JSON or a tool call is not whole. */
  TENON_FINISH_CANCELLED = 4,
  TENON_FINISH_FAILED = 5
};

typedef struct tenon_result {
  size_t size;
  tenon_finish_reason reason;
  uint32_t prompt_tokens;
  uint32_t cached_tokens;    /* Of the prompt, those that were not computed again. */
  uint32_t generated_tokens; /* An end token counts. */
  uint32_t reasoning_tokens; /* Of those. It and `tool_calls` need a reply format. */
  uint32_t tool_calls;
  uint32_t stop_string;     /* The index of the one that ended it, if any did. */
  uint32_t drafted_tokens;  /* Guessed ahead, by speculation. */
  uint32_t accepted_tokens; /* Of those, the right ones. */
} tenon_result;

typedef struct tenon_logprob {
  tenon_token token;
  float logprob;
} tenon_logprob;

/* Natural logarithms of the model's own probabilities, before any bias, penalty or filter. */
typedef struct tenon_logprobs {
  size_t size;
  uint32_t position; /* Of `chosen`, counted from the start of the prompt. */
  tenon_logprob chosen;
  const tenon_logprob* top; /* The likeliest tokens, best first; of equals, the lowest id. */
  size_t top_count;
} tenon_logprobs;

/* Any may be NULL. A model calls its requests' callbacks one at a time, on its own thread, between
 * steps: a slow one delays every request. They may start before the call that submits returns. */
typedef struct tenon_callbacks {
  size_t size;
  void* user;
  /* Once, when the request stops waiting for its turn. Not if it ends before that. */
  void (*on_start)(void* user, tenon_request* request);
  /* Before each `on_token` that has a token. With TENON_GENERATE_PROMPT_LOGPROBS, also for each
   * token of the prompt but the first; with TENON_GENERATE_END_LOGPROBS, for an end token. */
  void (*on_logprobs)(void* user, tenon_request* request, const tenon_logprobs* logprobs);
  /* With a reply format: each piece that a token completes, in order, before its `on_token`, which
   * then gets only the TEXT among them. */
  void (*on_part)(void* user, tenon_request* request, tenon_part_kind kind, const char* text,
                  size_t length);
  /* From tenon_generate: each token but an end token, with the valid UTF-8 that it completes, which
   * may be none and is not NUL-terminated. Text still held back at the end has TENON_NO_TOKEN. */
  void (*on_token)(void* user, tenon_request* request, tenon_token token, const char* text,
                   size_t length);
  /* The logits that follow each token of the prompt, in order: one for each of the vocabulary. */
  void (*on_logits)(void* user, tenon_request* request, uint32_t position, const float* logits,
                    size_t count);
  /* From tenon_embed, once. */
  void (*on_embedding)(void* user, tenon_request* request, const float* vector, size_t count);
  /* Once, last, unless the request was released first. `error` is NULL unless it FAILED. */
  void (*on_finish)(void* user, tenon_request* request, const tenon_result* result,
                    const tenon_error* error);
  /* Once, when no other callback is running or will run. */
  void (*release_user)(void* user);
  /* May be NULL. Gets the request's events, and then no callback above may be set. Since 1.1. */
  tenon_event_queue* queue;
} tenon_callbacks;

/* [any] Returns at once. The request finishes as CANCELLED within a step, unless it is over. */
TENON_API void tenon_request_cancel(tenon_request* request);

enum { TENON_WAIT_FOREVER = -1 };

/* [blocks] Waits until the request's last callback has returned, and returns its error if it
 * failed. If the time runs out, the reason is NONE. `result` may be NULL; else set its `size`. */
TENON_API tenon_error* tenon_request_wait(tenon_request* request, int32_t timeout_ms,
                                          tenon_result* result);

/* [last] Cancels it. No callback but `release_user` starts after this. Outside a callback it also
 * waits for that one and for any that is running, so hold no lock that they take. A callback that
 * is running may use the handle until it returns. */
TENON_API void tenon_request_release(tenon_request* request);

#endif
