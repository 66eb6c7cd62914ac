// The interface of the matmul kernels. tiled_gemm.hpp has the GEMM, for prefill, and
// packed_gemv.hpp the GEMV, for decode. formats/ has the inner loops for each encoding.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include <tenon/plugin/kernel.hpp>
#include <tenon/plugin/objects.hpp>

namespace tenon::cpu {

class Matrix;
class WeightArena;
struct Options;

/// One matmul: y = x Wᵀ + bias. `prepared` is x, from Matrix::prepare(), and `bias` may be null.
struct Matmul {
  const Matrix* matrix;
  const std::byte* prepared;
  const float* bias;
  plugin::Rows y;
};

/// A weight matrix in any encoding. A matmul has two phases: each row of activations is prepared
/// once, which quantizes it for an integer kernel, and then threads compute independent pieces of
/// the result.
class Matrix : public plugin::Weight {
 public:
  virtual void decode_row(uint32_t row, float* out) const = 0;

  /// The same weights in f32, if their own kernel is of the class bf16.
  virtual const Matrix& in_f32() const { return *this; }

  /// Whether the two matrices can use the same prepared activations.
  virtual bool shares_inputs(const Matrix& other) const = 0;

  virtual size_t prepared_bytes(uint32_t input_rows) const = 0;
  virtual void prepare(const plugin::Rows& x, uint32_t row, std::byte* prepared) const = 0;

  /// Copies one prepared row. Each buffer is laid out for its own number of rows.
  virtual void copy_prepared(const std::byte* from, uint32_t from_rows, uint32_t from_row,
                             std::byte* to, uint32_t to_rows, uint32_t to_row) const = 0;

  /// The number of tasks whose weights lie on a NUMA node. Consecutive ones read consecutive
  /// memory.
  virtual uint32_t piece_count(uint32_t numa_node, uint32_t input_rows) const = 0;

  virtual void multiply(const Matmul& matmul, uint32_t numa_node, uint32_t piece) const = 0;
};

/// The matrix in a node's slot, on the fastest kernel that the limits allow.
const Matrix* matrix_of(const tenon_node& node, uint32_t slot, const tenon_limits& limits);

struct MatrixFormat {
  std::string_view encoding;
  const char* precision;  ///< Of its fastest kernel.
  plugin::WeightSize (*measure)(const tenon_weight_desc& desc);
  std::unique_ptr<Matrix> (*create)(const tenon_weight_desc& desc, const Options& options,
                                    WeightArena& arena);

  /// Null for an encoding that must be packed.
  std::unique_ptr<Matrix> (*borrow)(const tenon_weight_desc& desc, const Options& options,
                                    const std::byte* rows);
};

/// Refuses an encoding that has no kernel.
const MatrixFormat& matrix_format(std::string_view encoding);

}  // namespace tenon::cpu
