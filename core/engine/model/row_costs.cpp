#include "core/engine/model/row_costs.hpp"

#include <algorithm>

namespace tenon {
namespace {

/// The position at which attention takes as long as a row's matmuls. Those run in 8 bits, at about
/// four times the rate of attention's floats.
uint32_t attention_break_even(const ModelConfig& config) {
  const double per_position = 2.0 * config.heads * (config.head_dim + config.latent_dim);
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

/// A CPU's few rows cost more each than those of a long step, so its step times would mislead.
constexpr double cpu_row_cost = 0.25;

/// Step times leave out the host's work on a row, such as sampling it.
constexpr double least_row_cost = 1.0 / 64;

/// Each of a few rows reads experts of its own, which the rows of a long step share.
constexpr double experts_row_cost = 0.25;

/// A recurrent model computes its rows again after a rejected token.
constexpr double recurrent_row_factor = 0.8;

double active_weights(const Model& model) {
  const ModelConfig& config = model.config();
  return 1.0 * config.hidden * config.vocabulary + config.layers * active_layer_weights(config);
}

}  // namespace

float draft_row_cost(const Model& model) {
  const double measured = model.step_times().row_share().value_or(cpu_row_cost);
  const double dense = model.multiplies_on_host()
                           ? cpu_row_cost
                           : std::clamp(measured, least_row_cost, cpu_row_cost);
  return static_cast<float>(dense + (model.config().experts.count > 0 ? experts_row_cost : 0) +
                            (model.is_recurrent() ? recurrent_row_factor * dense : 0));
}

/// On a CPU, a step's time follows the weights that it reads. On a GPU, a small model is bound by
/// the latency of its launches, and takes much longer than that.
float draft_step_cost(const Model& draft, const Model& target) {
  const auto draft_time = draft.step_times().quickest();
  const auto target_time = target.step_times().quickest();
  const bool is_measured = !target.multiplies_on_host() && draft_time && target_time;
  return static_cast<float>(is_measured ? *draft_time / *target_time
                                        : active_weights(draft) / active_weights(target));
}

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
