#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include <tenon/plugin/decode.hpp>
#include <tenon/plugin/node.hpp>
#include <tenon/plugin/objects.hpp>

namespace tenon::plugin {

/// A weight kept on the host exactly as it was given.
class PlainWeight final : public Weight {
 public:
  /// With `borrowed` rows, it keeps no copy and is not written.
  explicit PlainWeight(const tenon_weight_desc& desc, const std::byte* borrowed = nullptr)
      : decoder_(decoder_for(desc)),
        columns_(desc.columns),
        row_bytes_(desc.row_bytes),
        bytes_(borrowed != nullptr ? 0 : measure(desc).bytes),
        rows_(borrowed != nullptr ? borrowed : bytes_.data()) {}

  static WeightSize measure(const tenon_weight_desc& desc) { return {desc.rows * desc.row_bytes}; }

  void write(uint32_t first_row, uint32_t row_count, const std::byte* rows) override {
    std::memcpy(&bytes_[first_row * row_bytes_], rows, row_count * row_bytes_);
  }

  uint32_t columns() const { return columns_; }

  void decode_row(uint32_t row, float* out) const { decoder_(rows_ + row * row_bytes_, out); }

  /// The values of a TENON_USE_VECTOR weight. Those are always copied, and never borrowed.
  const float* vector() const { return reinterpret_cast<const float*>(bytes_.data()); }

 private:
  Decoder decoder_;
  uint32_t columns_;
  size_t row_bytes_;
  std::vector<std::byte> bytes_;
  const std::byte* rows_;
};

/// The values of a node's vector weight, which the device keeps as a PlainWeight; null if absent.
inline const float* vector_of(const tenon_node& node, uint32_t index) {
  const auto* weight = weight_of<PlainWeight>(node, index);
  return weight == nullptr ? nullptr : weight->vector();
}

/// What follows the product by one of an expert's matrices: `scale * product + bias`.
struct Epilogue {
  /// `index` is that of the matrix.
  Epilogue(const tenon_node& node, uint32_t index) : bias(vector_of(node, index + 1)) {
    if (bias == nullptr || !is_op(node, TENON_OP_MOE_EXPERTS_3)) return;
    scale = *bias;
    bias = node.weight_descs[index + 1]->columns > 1 ? bias + 1 : nullptr;
  }

  float scale = 1;
  const float* bias;  ///< May be null.
};

/// The relative position bias of an attention node, which may have none.
class RelativeBias {
 public:
  explicit RelativeBias(const tenon_node& node)
      : values_(node.weight_count > 1 ? vector_of(node, 1) : nullptr) {
    const uint32_t heads = attributes_of<tenon_attention_attributes>(node).heads;
    if (values_ != nullptr) reach_ = node.weight_descs[1]->columns / heads / 2;
  }

  explicit operator bool() const { return values_ != nullptr; }

  /// `query` and `key` are positions.
  float operator()(uint32_t head, uint32_t query, uint32_t key) const {
    const int64_t distance = std::clamp(int64_t{key} - query, -reach_, reach_);
    return values_[head * (2 * reach_ + 1) + reach_ + distance];
  }

 private:
  const float* values_;
  int64_t reach_ = 0;
};

}  // namespace tenon::plugin
