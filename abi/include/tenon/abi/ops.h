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

/* Puts the rows of images among those of text. Since 1.1.
 * inputs: x, and the supplied rows, whose others may hold anything. outputs: y. */
#define TENON_OP_SUPPLY_ROWS "supply_rows/1"
enum { TENON_SUPPLY_REPLACES = 0, TENON_SUPPLY_ADDS = 1 };
typedef struct tenon_supply_rows_attributes {
  uint32_t mode;
} tenon_supply_rows_attributes;

/* Greedy sampling, so that the logits need not leave the device. Since 1.1.
 * inputs: x. outputs: y, with two columns: the index of the row's largest element, and its value.
 */
#define TENON_OP_ARGMAX "argmax/1"

/* RMSNorm or LayerNorm. An l2_norm is an RMSNorm with a constant gain.
 * inputs: x. weights: gain, optional bias. outputs: y. */
#define TENON_OP_NORM "norm/1"
enum { TENON_NORM_RMS = 0, TENON_NORM_LAYER = 1, TENON_NORM_L2_CLIP = 2 /* Since 1.1. */ };
typedef struct tenon_norm_attributes {
  uint32_t kind;
  uint32_t width; /* Each run of this many columns is normalized alone: a head, or the row. */
  float epsilon;
} tenon_norm_attributes;

/* A matmul, or several on one input, such as Q, K and V.
 * inputs: x. weights: a matrix and an optional bias for each output. outputs: one or more. */
#define TENON_OP_LINEAR "linear/1"
/* A matmul for each equal run of columns, such as a head. Since 1.1.
 * inputs: x. weights: a matrix and an optional bias for each run. outputs: y. */
#define TENON_OP_LINEAR_2 "linear/2"

/* inputs: x, and the base's result. weights: for each adapter, an f32 down matrix and an f32 up
 * matrix, or neither. outputs: y. */
#define TENON_OP_LORA "lora/1"

/* inputs: x, and optionally a factor that f(x) gates. outputs: y. */
#define TENON_OP_ACTIVATION "activation/1"
enum {
  TENON_ACTIVATION_SILU = 0,
  TENON_ACTIVATION_GELU_TANH = 1,
  TENON_ACTIVATION_GELU_ERF = 2,
  TENON_ACTIVATION_SIGMOID = 3,
  TENON_ACTIVATION_SOFT_CAP = 4,
  TENON_ACTIVATION_CLAMP = 5,
  TENON_ACTIVATION_CLAMPED_SWIGLU = 6, /* Always has a factor. */
  TENON_ACTIVATION_CLIP = 7,           /* Since 1.1. */
  TENON_ACTIVATION_RELU_SQUARED = 8,   /* Since 1.1, as are the rest. */
  TENON_ACTIVATION_CLAMPED_SILU = 9,   /* Always has a factor. */
  TENON_ACTIVATION_CAPPED_SWIGLU = 10, /* Always has a factor. */
  TENON_ACTIVATION_SIGNED_SQRT = 11
};
typedef struct tenon_activation_attributes {
  uint32_t function;
  float limit; /* The upper bound of CLIP. Positive in any other function that has one. */
  float slope; /* Of CLAMPED_SWIGLU. The lower bound of CLIP. CAPPED_SWIGLU's cap on the factor. */
} tenon_activation_attributes;

/* inputs: a, b. outputs: y. */
#define TENON_OP_ADD "add/1"

/* inputs: x, and a factor unless that is the node's one weight. outputs: y. */
#define TENON_OP_MUL "mul/1"
/* The same, with one factor for each equal run of columns, such as a head. Since 1.1. */
#define TENON_OP_MUL_2 "mul/2"

/* Joins columns. Since 1.1. inputs: one or more. outputs: y. */
#define TENON_OP_CONCAT "concat/1"
typedef struct tenon_concat_attributes {
  uint32_t runs; /* Each input falls into this many, such as heads, which are joined one by one. */
} tenon_concat_attributes;

/* Since 1.1. inputs: x. outputs: y, with the sum of each run. */
#define TENON_OP_SUM "sum/1"
typedef struct tenon_sum_attributes {
  uint32_t width; /* Of a run. */
} tenon_sum_attributes;

/* Since 1.1. inputs: x. outputs: y. */
#define TENON_OP_SOFTMAX "softmax/1"
typedef struct tenon_softmax_attributes {
  uint32_t width; /* Each run of this many columns has a softmax of its own. */
  uint32_t sinkhorn_iterations;
  float epsilon;
} tenon_softmax_attributes;

/* Weighted sums of a row's runs, as in hyper-connections. Since 1.1.
 * inputs: x, and the weights, as [runs][sums]. outputs: y, with a run for each sum. */
#define TENON_OP_MIX "mix/1"
typedef struct tenon_mix_attributes {
  uint32_t runs; /* Of x. */
} tenon_mix_attributes;

/* HALVES is the NeoX style of RoPE, and ADJACENT the interleaved style of GPT-J.
 * inputs: x. weights: one frequency for each rotated pair. outputs: y. */
#define TENON_OP_ROPE "rope/1"
/* M-RoPE, since 1.1. A second weight has the TENON_AXIS_ constant of each pair, in f32. */
#define TENON_OP_ROPE_2 "rope/2"
enum { TENON_ROPE_HALVES = 0, TENON_ROPE_ADJACENT = 1 };
typedef struct tenon_rope_attributes {
  uint32_t pairing;
  uint32_t head_dim;
  float scale; /* Multiplies each sine and cosine. */
} tenon_rope_attributes;

/* As rope/1, for compressed keys, which have the position of their first token. Since 1.1. */
#define TENON_OP_ROPE_3 "rope/3"
typedef struct tenon_rope_3_attributes {
  tenon_rope_attributes rope;
  uint32_t stride; /* Each position is rounded down to a multiple of this. */
} tenon_rope_3_attributes;

/* inputs: keys, values. Writes the node's pool, which is its paged KV cache. */
#define TENON_OP_KV_WRITE "kv_write/1"

/* inputs: queries. weights: optional sinks, one for each head. Reads the pool. outputs: y. */
#define TENON_OP_ATTENTION "attention/1"
/* The same, with TENON_AHEAD_SPAN, a window for TENON_AHEAD_SEQUENCE, and an optional second
 * weight: a relative position bias, as one vector of [heads][2 * reach + 1]. Since 1.1. */
#define TENON_OP_ATTENTION_2 "attention/2"
/* As attention/1, but causal, and each row brings its own sinks and relative bias. Since 1.1.
 * inputs: queries, sinks [heads], bias [heads][distances]. It has no weights. */
#define TENON_OP_ATTENTION_3 "attention/3"
enum { TENON_AHEAD_NOTHING = 0, TENON_AHEAD_SEQUENCE = 1, TENON_AHEAD_SPAN = 2 };
typedef struct tenon_attention_attributes {
  uint32_t heads;  /* Query heads: a multiple of the pool's KV heads (GQA). */
  uint32_t window; /* The sliding window, with the row's own position; 0 for none. */
  float scale;
  uint32_t leading;    /* Sink tokens: first positions, visible outside the window. */
  float soft_cap;      /* Bounds each score; 0 for no bound. */
  uint32_t sees_ahead; /* A TENON_AHEAD_ constant: where it is bidirectional, not causal. */
} tenon_attention_attributes;

/* Since 1.1. inputs: entries. Writes the node's pool, which is a latent cache. */
#define TENON_OP_LATENT_WRITE "latent_write/1"

/* Attention whose keys and values are parts of one cached vector, as in MLA. Since 1.1.
 * inputs: queries; a selection, if `block` is not 0; and optionally both outputs of an earlier
 * node, whose softmax this one continues. weights: optional sinks, one for each head, unless it
 * continues. Reads the pool. outputs: y, and each head's log-sum-exp. */
#define TENON_OP_LATENT_ATTENTION "latent_attention/1"
typedef struct tenon_latent_attention_attributes {
  uint32_t heads;     /* Query heads: a multiple of the pool's. */
  uint32_t value_dim; /* A value is the start of an entry. A key is its end, as long as a query. */
  float scale;
  uint32_t window; /* These two are as in attention/1, and 0 with a stride or a selection. */
  uint32_t leading;
  uint32_t block; /* How many entries each index of the selection stands for. */
} tenon_latent_attention_attributes;

/* The lightning indexer of sparse attention. Since 1.1.
 * inputs: queries, and optionally a weight for each head. Reads the pool, a latent cache of one
 * head. outputs: a selection, with `top_k` columns. */
#define TENON_OP_INDEXER "indexer/1"
typedef struct tenon_indexer_attributes {
  uint32_t top_k;
} tenon_indexer_attributes;

/* inputs: logits, one for each expert. weights: optional scales, one for each expert.
 * outputs: the top-k expert ids and their routing weights (shares), each with `ranks` columns. */
#define TENON_OP_MOE_ROUTE "moe_route/1"
typedef struct tenon_moe_route_attributes {
  uint32_t ranks;      /* top_k: how many experts a row chooses. */
  uint32_t normalizes; /* 1 if the chosen scores are divided by their sum, and else 0. */
} tenon_moe_route_attributes;

/* The same with a choice of scores, which may be limited to the best groups of experts. Since 1.1.
 * inputs: logits, and optionally the ids to take in place of the top k.
 * weights: optional scales, and an optional selection bias, each with one f32 for each expert. */
#define TENON_OP_MOE_ROUTE_2 "moe_route/2"
enum { TENON_SCORE_SIGMOID = 0, TENON_SCORE_SOFTMAX = 1, TENON_SCORE_SQRT_SOFTPLUS = 2 };
typedef struct tenon_moe_route_2_attributes {
  uint32_t ranks;
  uint32_t normalizes;
  float epsilon;        /* Added to the sum that normalizes. */
  uint32_t groups;      /* Equal runs of experts. If there are several, each has at least two. */
  uint32_t kept_groups; /* Those that a row may choose from. */
  uint32_t scoring;
} tenon_moe_route_2_attributes;

/* The gated MLPs of a mixture of experts.
 * inputs: x, experts. weights: for each expert by its id, the gate, up and down matrices, each
 * followed by an optional bias; or none of them, if the node does not hold that expert.
 * outputs: results, as wide as x for each rank; optionally hidden, the rows that lead to them. */
#define TENON_OP_MOE_EXPERTS "moe_experts/1"
/* The same for MLPs without a gate: the slots of the up matrix are empty. Since 1.1. */
#define TENON_OP_MOE_EXPERTS_2 "moe_experts/2"
/* Either of those, for experts that may differ in encoding. Since 1.1. Each matrix is followed by a
 * vector that has its scale, and then its bias if it has one. */
#define TENON_OP_MOE_EXPERTS_3 "moe_experts/3"
enum { TENON_WEIGHTS_PER_EXPERT = 6 };
typedef struct tenon_moe_experts_attributes {
  tenon_activation_attributes activation;
} tenon_moe_experts_attributes;

/* inputs: results, routing weights. outputs: y. */
#define TENON_OP_MOE_COMBINE "moe_combine/1"

/* inputs: x. weights: filter, optional bias. Reads and writes its recurrent pool. outputs: y. */
#define TENON_OP_CAUSAL_CONV1D "causal_conv1d/1"
typedef struct tenon_causal_conv1d_attributes {
  uint32_t taps; /* At least 2. The filter is one vector: [taps][columns]. */
} tenon_causal_conv1d_attributes;

/* inputs: queries, keys, values, and the gates a and b, each with one column for each value head.
 * weights: rate and bias, each with one f32 for each value head. Reads and writes its recurrent
 * pool. outputs: y, as wide as the values. */
#define TENON_OP_GATED_DELTA "gated_delta/1"
enum { TENON_HEADS_GROUPED = 0, TENON_HEADS_TILED = 1 };
typedef struct tenon_gated_delta_attributes {
  uint32_t head_order;
  uint32_t key_heads; /* Of the queries and the keys. The value heads are a multiple of them. */
} tenon_gated_delta_attributes;

/* Mamba-2's selective scan. Since 1.1.
 * inputs: x, B, C, and dt, which has one column for each head. weights: rate (A), bias (of dt) and
 * skip (D), each with one f32 for each head. Reads and writes its recurrent pool. outputs: y. */
#define TENON_OP_SELECTIVE_SCAN "selective_scan/1"
typedef struct tenon_selective_scan_attributes {
  uint32_t groups; /* Of B and C. The heads are a multiple of them. */
} tenon_selective_scan_attributes;

/* Pools each `stride` positions into one, by a softmax in each column. Since 1.1.
 * inputs: values, gates. weights: the gates' bias, as one vector of [stride][columns]. Reads and
 * writes its recurrent pool. outputs: y, which is half as wide if it overlaps. */
#define TENON_OP_COMPRESS "compress/1"
typedef struct tenon_compress_attributes {
  uint32_t stride;
  uint32_t overlaps; /* 1 if the first half of the columns goes to the next group, and else 0. */
} tenon_compress_attributes;

#endif
