/* The ops and their attributes. ops.md gives each formula. Attributes never grow. */
#ifndef TENON_ABI_OPS_H
#define TENON_ABI_OPS_H

#include <tenon/abi/base.h>

/* weights: table. outputs: y. */
#define TENON_OP_EMBED "embed/1"
enum { TENON_EMBED_BY_TOKEN = 0, TENON_EMBED_BY_POSITION = 1 };
typedef struct tenon_embed_attributes {
  uint32_t index;
} tenon_embed_attributes;

/* inputs: x, with all rows. outputs: y, with the output rows. */
#define TENON_OP_SELECT_ROWS "select_rows/1"

/* inputs: x. weights: gain, optional bias. outputs: y. */
#define TENON_OP_NORM "norm/1"
enum { TENON_NORM_RMS = 0, TENON_NORM_LAYER = 1 };
typedef struct tenon_norm_attributes {
  uint32_t kind;
  uint32_t width; /* Each run of this many columns is normalized alone: a head, or the row. */
  float epsilon;
} tenon_norm_attributes;

/* inputs: x. weights: a matrix and an optional bias for each output. outputs: one or more. */
#define TENON_OP_LINEAR "linear/1"

/* inputs: x, and optionally a factor that f(x) gates. outputs: y. */
#define TENON_OP_ACTIVATION "activation/1"
enum { TENON_ACTIVATION_SILU = 0, TENON_ACTIVATION_GELU_TANH = 1 };
typedef struct tenon_activation_attributes {
  uint32_t function;
} tenon_activation_attributes;

/* inputs: a, b. outputs: y. */
#define TENON_OP_ADD "add/1"

/* inputs: x. weights: one frequency for each rotated pair. outputs: y. */
#define TENON_OP_ROPE "rope/1"
enum { TENON_ROPE_HALVES = 0, TENON_ROPE_ADJACENT = 1 };
typedef struct tenon_rope_attributes {
  uint32_t pairing;
  uint32_t head_dim;
  float scale; /* Multiplies each sine and cosine. */
} tenon_rope_attributes;

/* inputs: keys, values. Writes the node's pool. */
#define TENON_OP_KV_WRITE "kv_write/1"

/* inputs: queries. weights: optional sinks, one for each head. Reads the pool. outputs: y. */
#define TENON_OP_ATTENTION "attention/1"
typedef struct tenon_attention_attributes {
  uint32_t heads;  /* Query heads: a multiple of the pool's. */
  uint32_t window; /* The latest positions that a row sees, its own included; 0 for all. */
  float scale;
  uint32_t leading; /* The first positions, which a row sees whatever the window. */
  float soft_cap;   /* Bounds each score; 0 for no bound. */
} tenon_attention_attributes;

#endif
