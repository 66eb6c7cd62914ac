/* Submitting requests: for a reply, for logits, or for an embedding. */
#ifndef TENON_API_GENERATE_H
#define TENON_API_GENERATE_H

#include <tenon/api/request.h>
#include <tenon/api/sampling.h>

enum {
  TENON_GENERATE_IGNORE_END = 1,      /* End tokens are tokens like any other. */
  TENON_GENERATE_NO_PREFIX_CACHE = 2, /* Neither use the cache nor add to it. */
  TENON_GENERATE_CONTINUE_TEXT = 4,   /* Not a chat reply: keep a space at the text's start. */
  TENON_GENERATE_PROMPT_LOGPROBS = 8, /* The whole prompt is then computed, cached or not. */
  TENON_GENERATE_PROMPT_ONLY = 16,    /* Sample nothing. */
  TENON_GENERATE_LAST_LOGITS = 32,    /* `on_logits` gets only the last, so the cache can serve. */
  TENON_GENERATE_NO_SPECULATION = 64, /* The reply is the same either way. */
  TENON_GENERATE_END_LOGPROBS = 128   /* `on_logprobs` also gets an end token. Since 1.1. */
};

/* Whom a request is for. It is read before the call that submits returns. Since API 1.1. */
typedef struct tenon_owner {
  size_t size;
  /* Requests with the same number take turns with the others as one job; 0 is a job by itself. */
  uint64_t job;
  /* May be NULL. Requests share cached prefixes only within one scope. */
  const char* cache_scope;
  /* May be NULL. The prompt after its first `shared_tokens` is cached for this user alone. */
  const char* end_user;
  uint64_t shared_tokens;
} tenon_owner;

typedef struct tenon_generate_options {
  size_t size;
  uint64_t flags;                  /* TENON_GENERATE_*. */
  uint64_t max_tokens;             /* 0 for as many as the context holds. */
  const tenon_sampling* sampling;  /* NULL for that of tenon_model_get_sampling. */
  const char* const* stop_strings; /* The reply's text ends before the first to appear. */
  size_t stop_string_count;
  uint64_t top_logprobs;            /* How many of the likeliest tokens `on_logprobs` gets. */
  const char* adapter;              /* One of the info's `adapters`; NULL for the model alone. */
  const tenon_reply_format* format; /* May be NULL: all of the reply is then text. */
  const tenon_owner* owner;         /* May be NULL. Since 1.1. */
} tenon_generate_options;

/* [any] Queues a reply to a prompt, and returns at once. `options` and `callbacks` may be NULL. The
 * requests of a model run as one batch, and each gets the tokens that it would get alone. */
TENON_API tenon_error* tenon_generate(tenon_model* model, const tenon_token* prompt, size_t count,
                                      const tenon_generate_options* options,
                                      const tenon_callbacks* callbacks, tenon_request** request);

/* [any] As tenon_generate, but samples nothing. It is short for PROMPT_ONLY with
 * NO_PREFIX_CACHE: call that for an adapter, or any other option. */
TENON_API tenon_error* tenon_logits(tenon_model* model, const tenon_token* ids, size_t count,
                                    const tenon_callbacks* callbacks, tenon_request** request);

typedef struct tenon_embed_options {
  size_t size;
  const char* adapter;      /* One of the info's `adapters`; NULL for the model alone. */
  const tenon_owner* owner; /* May be NULL. Since 1.1. */
} tenon_embed_options;

/* [any] As tenon_logits, for an embedding model: one vector, pooled as the model's files say.
 * Ids beyond the model's `max_seq_length` are cut, and the result's `prompt_tokens` counts those
 * that were kept. `options` may be NULL. */
TENON_API tenon_error* tenon_embed(tenon_model* model, const tenon_token* ids, size_t count,
                                   const tenon_embed_options* options,
                                   const tenon_callbacks* callbacks, tenon_request** request);

/* An embedding model's input, as sentence-transformers would make it. Since API 1.1. */
typedef struct tenon_embed_input {
  size_t size;
  tenon_tokens ids;         /* Release them with tenon_tokens_release. */
  uint64_t cut_tokens;      /* How many were beyond the model's `max_seq_length`, and are gone. */
  uint64_t unpooled_tokens; /* How many at the start are a prompt that pooling skips. */
  uint64_t second_text;     /* If not 0, the ids have token type 1 from this one on. */
} tenon_embed_input;

/* [any] Puts one of the model's prompts before a text, tokenizes it, and cuts it. `prompt_name` is
 * NULL for the model's default prompt, and "" for none. Set `input->size` first. */
TENON_API tenon_error* tenon_embed_prepare_text(const tenon_model* model, const char* text,
                                                size_t length, const char* prompt_name,
                                                tenon_embed_input* input);

/* [any] The same for ids, which get no prompt. Fails unless they begin and end with the special
 * tokens that the model's tokenizer adds, since ids without them are probably another model's. */
TENON_API tenon_error* tenon_embed_prepare_ids(const tenon_model* model, const tenon_token* ids,
                                               size_t count, tenon_embed_input* input);

/* [any] As tenon_embed. For a reranker, the vector is one score. The input may be released as soon
 * as this returns. */
TENON_API tenon_error* tenon_embed_prepared(tenon_model* model, const tenon_embed_input* input,
                                            const tenon_embed_options* options,
                                            const tenon_callbacks* callbacks,
                                            tenon_request** request);

#endif
