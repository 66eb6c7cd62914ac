/* Scoring documents for a query, with a reranker. Since API 1.1. */
#ifndef TENON_API_RERANK_H
#define TENON_API_RERANK_H

#include <tenon/api/generate.h>

/* [blocks] Gives each of `count` documents its score, which is higher for a better match, and is
 * that of sentence-transformers. Pairs beyond the model's `max_seq_length` are cut. `options` may
 * be NULL. */
TENON_API tenon_error* tenon_rerank(tenon_model* model, const char* query,
                                    const char* const* documents, size_t count,
                                    const tenon_embed_options* options, float* scores);

typedef struct tenon_rerank_pair {
  size_t size;
  const char* query;
  size_t query_length;
  const char* document;
  size_t document_length;
  const char* prompt_name;      /* NULL for the model's default prompt, and "" for none. */
  uint64_t max_document_tokens; /* 0 for as many as fit. */
} tenon_rerank_pair;

/* [any] Tokenizes and cuts one pair, for tenon_embed_prepared, which then scores it without
 * blocking. Set `input->size` first. */
TENON_API tenon_error* tenon_rerank_prepare(const tenon_model* model, const tenon_rerank_pair* pair,
                                            tenon_embed_input* input);

#endif
