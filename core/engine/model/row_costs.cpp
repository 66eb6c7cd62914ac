#include "core/engine/model/row_costs.hpp"

#include <algorithm>

namespace tenon {
namespace {

/// The position at which attention takes as long as a row's matmuls. Those run in 8 bits, at about
/// four times the rate of attention's floats.
uint32_t attention_break_even(const ModelConfig& config) {
  const double per_position = 2.0 * config.heads * config.head_dim;
  return static_cast<uint32_t>(std::max(1024.0, active_layer_weights(config) / per_position / 4));
}

/// A decode row also needs logits and a sample, and shares no reads of the KV cache. In a recurrent
/// model it reads and writes a whole state too.
uint64_t decode_surcharge(const Model& model) { return model.is_recurrent() ? 9 : 4; }

/// The head and a softmax over the vocabulary take about as long as the row. Hidden states cost
/// nothing more.
uint64_t output_surcharge(const Model& model) {
  return model.output_columns() > uint64_t{8} * model.config().hidden ? 1 : 0;
}

}  // namespace

RowCosts::RowCosts(const Model& model)
    : is_on_host_(model.caches_on_host()),
      attention_break_even_(attention_break_even(model.config())),
      decode_surcharge_(decode_surcharge(model)),
      output_surcharge_(output_surcharge(model)) {}

uint64_t RowCosts::of_row(uint32_t position, bool is_decode) const {
  if (!is_on_host_) return 1;
  return 1 + position / attention_break_even_ + (is_decode ? decode_surcharge_ : 0);
}

}  // namespace tenon
