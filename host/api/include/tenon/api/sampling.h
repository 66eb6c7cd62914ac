/* How a token is drawn, and how likely it is. */
#ifndef TENON_API_SAMPLING_H
#define TENON_API_SAMPLING_H

#include <tenon/api/base.h>

typedef struct tenon_logit_bias {
  tenon_token token;
  float bias; /* Minus infinity bans the token. */
} tenon_logit_bias;

/* Start from tenon_model_get_sampling, not from zeros. docs/configuration.md defines them. */
typedef struct tenon_sampling {
  size_t size;
  uint64_t seed; /* The same seed gives the same reply. */
  const tenon_logit_bias* logit_bias;
  size_t logit_bias_count;
  float temperature; /* 0 is greedy. */
  float top_p;
  float min_p;
  float repetition_penalty;
  float frequency_penalty;
  float presence_penalty;
  int64_t top_k;   /* 0 keeps every token. */
  uint64_t choice; /* Tells apart several replies with one seed. Below 2^32. */
} tenon_sampling;

/* [any] What the model's generation config recommends, and the library's defaults for the rest.
 * The seed is 0. Set `sampling->size` first. */
TENON_API tenon_error* tenon_model_get_sampling(const tenon_model* model, tenon_sampling* sampling);

/* Natural logarithms, computed in double precision. Since API 1.1. */
typedef struct tenon_score {
  size_t size;
  double logprob; /* Of the token. */
  /* The rest is 0 without a reference. */
  double reference_logprob;
  double kl_divergence; /* KL(reference || logits). */
  bool same_top_token;  /* The likeliest token is the same in both. */
} tenon_score;

/* [any] Scores a token under a row of `count` logits, as perplexity does. `reference` may be NULL,
 * or another model's row to compare with. Fails on a NaN or on plus infinity. Set `score->size`
 * first. */
TENON_API tenon_error* tenon_score_token(const float* logits, const float* reference, size_t count,
                                         tenon_token token, tenon_score* score);

#endif
