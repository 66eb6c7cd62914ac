/* The state pool object: one layer's paged KV cache or recurrent state. The host owns page ids. */
#ifndef TENON_ABI_POOL_H
#define TENON_ABI_POOL_H

#include <tenon/abi/base.h>

/* Position p of a sequence is slot p % TENON_PAGE_TOKENS of its page p / TENON_PAGE_TOKENS. */
#define TENON_PAGE_TOKENS 32

/* In a page table (block table), a page that no row of the step reads or must write. */
#define TENON_NO_PAGE UINT32_MAX

/* What a key or value is rounded to when it is stored. state.md defines each. */
#define TENON_STATE_KV_F32 "kv_f32/1"
#define TENON_STATE_KV_F16 "kv_f16/1"
#define TENON_STATE_KV_Q8 "kv_q8/1"
#define TENON_STATE_KV_Q4 "kv_q4/1"

/* A latent cache has one vector for each head, in place of a key and a value. Since 1.1. */
#define TENON_STATE_LATENT_F32 "latent_f32/1"
#define TENON_STATE_LATENT_F16 "latent_f16/1"

/* A page holds heads * head_dim f32 numbers: the state after the last position computed in it. */
#define TENON_STATE_RECURRENT_F32 "recurrent_f32/1"

typedef struct tenon_pool_desc {
  uint32_t size;
  const char* format;
  uint32_t heads; /* Key and value heads. For recurrent state, the op defines both sizes. */
  uint32_t head_dim;
  uint32_t group; /* The pools of a group share their page ids, and so their page tables. */

  /* Since 1.1. A latent cache has an entry for each `stride` positions. It is 1 in other pools. */
  uint64_t stride;
} tenon_pool_desc;

/* Needed only by plugins that accept a node with state. `desc` is borrowed for each call. */
typedef struct tenon_pool_calls {
  uint32_t size;

  /* [device] The memory that one page would take. Allocates nothing. */
  tenon_code (*measure)(tenon_device* device, const tenon_pool_desc* desc, uint64_t* page_bytes,
                        tenon_message* message);

  /* [device] A new pool has no pages. */
  tenon_code (*create)(tenon_device* device, const tenon_pool_desc* desc, tenon_pool** pool,
                       tenon_message* message);

  /* [device, with the queue idle] Makes the pages below `page_count` usable, if they are not yet.
   * Old pages keep their content, and compiled plans stay valid, also when it fails. */
  tenon_code (*grow)(tenon_pool* pool, uint32_t page_count, tenon_message* message);

  /* [device] */
  void (*destroy)(tenon_pool* pool);
} tenon_pool_calls;

#endif
