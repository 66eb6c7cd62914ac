// Latent caches, as state.md defines them: where an entry lies, and which entries a row sees.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include <tenon/plugin/node.hpp>

namespace tenon::plugin {

inline bool is_latent(const tenon_pool_desc& desc) {
  const std::string_view format = desc.format;
  return format == TENON_STATE_LATENT_F32 || format == TENON_STATE_LATENT_F16;
}

/// The shape of a latent cache.
struct LatentShape {
  explicit LatentShape(const tenon_pool_desc& desc)
      : heads(desc.heads),
        head_dim(desc.head_dim),
        stride(static_cast<uint32_t>(desc.stride)),
        is_f16(desc.format == std::string_view(TENON_STATE_LATENT_F16)) {}

  uint32_t page_entries() const { return (TENON_PAGE_TOKENS + stride - 1) / stride; }

  /// How many entries a sequence has once this position is written.
  uint32_t entries_through(uint32_t position) const { return (position + 1) / stride; }
  bool ends_entry(uint32_t position) const { return (position + 1) % stride == 0; }

  /// An entry's index in its sequence's block table, and its slot in that page.
  uint32_t page_of(uint32_t entry) const { return last_position(entry) / TENON_PAGE_TOKENS; }
  uint32_t slot_of(uint32_t entry) const {
    return last_position(entry) % TENON_PAGE_TOKENS / stride;
  }

  uint32_t heads;
  uint32_t head_dim;
  uint32_t stride;
  bool is_f16;

 private:
  uint32_t last_position(uint32_t entry) const { return (entry + 1) * stride - 1; }
};

/// The entries that one row of latent attention sees, as a list that may have gaps.
class VisibleEntries {
 public:
  static constexpr uint32_t gap = UINT32_MAX;

  /// `entries` is how many the sequence has at the row. `selection` is empty without one.
  VisibleEntries(const tenon_latent_attention_attributes& op, uint32_t entries,
                 std::span<const float> selection)
      : block_(op.block), end_(entries), selection_(selection) {
    if (block_ == 0) {
      start_ = entries == 0 ? 0 : first_visible(entries - 1, op.window);
      listed_ = std::min(op.leading, start_);
      return;
    }
    while (!selection_.empty() && selection_.back() < 0)
      selection_ = selection_.first(selection_.size() - 1);
    start_ = entries - entries % block_;
    listed_ = static_cast<uint32_t>(selection_.size()) * block_;
  }

  uint32_t size() const { return listed_ + (end_ - start_); }

  /// An entry, or `gap`.
  uint32_t operator[](uint32_t index) const {
    if (index >= listed_) return start_ + (index - listed_);
    if (block_ == 0) return index;
    const double chosen = selection_[index / block_];
    const bool is_seen = chosen >= 0 && (chosen + 1) * block_ <= start_;
    return is_seen ? static_cast<uint32_t>(chosen) * block_ + index % block_ : gap;
  }

 private:
  uint32_t block_;
  uint32_t listed_ = 0;  ///< The leading or the selected ones. Then come those of [start_, end_).
  uint32_t start_ = 0;
  uint32_t end_;
  std::span<const float> selection_;
};

/// The first of the two inputs that a latent_attention node continues from, or 0 if it has none.
inline uint32_t continued_input(const tenon_node& node) {
  return node.input_count > 2 ? node.input_count - 2 : 0;
}

}  // namespace tenon::plugin
