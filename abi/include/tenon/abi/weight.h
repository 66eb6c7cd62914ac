/* The weight object: a constant matrix, stored in whatever layout the device likes. */
#ifndef TENON_ABI_WEIGHT_H
#define TENON_ABI_WEIGHT_H

#include <tenon/abi/base.h>

/* How the nodes on this device use a weight. Tied embeddings have two uses and one copy. A later
 * minor may add uses, with the ops that make them: `create` gets only those of accepted nodes. */
enum {
  TENON_USE_PRODUCT = 1 << 0, /* A matmul weight, of a linear or moe_experts node. */
  TENON_USE_LOOKUP = 1 << 1,  /* The table of an embed node. */
  TENON_USE_VECTOR = 1 << 2,  /* One f32 row: a gain, a bias, frequencies. */
  TENON_USE_ADAPTER = 1 << 3  /* An f32 matrix of a lora node: one of its sides is short. */
};

typedef struct tenon_weight_desc {
  uint32_t size;
  uint32_t uses; /* In `supports`, the uses in the whole model. */
  const char* name;
  const char* encoding; /* From encodings.h. */
  uint32_t rows;
  uint32_t columns;
  uint64_t row_bytes; /* In `encoding`. */

  /* The parameters of a grouped encoding. For any other, they are 0 and NULL. */
  uint32_t group_columns;
  const char* scale_encoding;   /* TENON_ENCODING_F32, _F16 or _BF16. */
  const uint32_t* column_order; /* NULL, or for each stored column, its place in the matrix. */
} tenon_weight_desc;

/* Needed only by plugins that accept a node with weights. `desc` is borrowed for each call. */
typedef struct tenon_weight_calls {
  uint32_t size;

  /* [device] The memory that `create` would take, and the number of rows that are packed together.
   * Allocates nothing. */
  tenon_code (*measure)(tenon_device* device, const tenon_weight_desc* desc, uint64_t* bytes,
                        uint32_t* row_granule, tenon_message* message);

  /* [device] */
  tenon_code (*create)(tenon_device* device, const tenon_weight_desc* desc, tenon_weight** weight,
                       tenon_message* message);

  /* [any, also from a task of the host's team] Packs a slab of rows, borrowed for the call. The
   * host writes every row once, in any order, before it compiles a plan that uses the weight.
   * Slabs begin and end on multiples of the granule, or end with the weight. */
  tenon_code (*write)(tenon_weight* weight, uint32_t first_row, uint32_t row_count,
                      const void* rows, tenon_message* message);

  /* [device] */
  void (*destroy)(tenon_weight* weight);

  /* [device] Optional. Makes a weight that computes straight from `rows`, with the same bits as one
   * that was created and written. `rows` is the whole matrix, at any alignment, and stays readable
   * and unchanged until the weight is destroyed. It is usually a mapped file that may not fit in
   * memory, so this call does not touch it. On UNSUPPORTED, the host uses `create`, as it always
   * does for a weight with any use besides PRODUCT and LOOKUP. */
  tenon_code (*borrow)(tenon_device* device, const tenon_weight_desc* desc, const void* rows,
                       tenon_weight** weight, tenon_message* message);
} tenon_weight_calls;

#endif
