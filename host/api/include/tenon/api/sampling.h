/* How a token is drawn. */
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

#endif
