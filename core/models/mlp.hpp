#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/models/model_builder.hpp"

namespace tenon {

/// A gated MLP (SwiGLU or GeGLU), from the roles "gate", "up" and "down", each after `prefix`.
Operand gated_mlp(ModelBuilder& m, Operand x, uint32_t width, const std::string& prefix = "",
                  std::optional<tenon_activation_attributes> activation = {});

struct MoeOptions {
  Bias bias = Bias::optional;
  std::optional<WeightId> expert_scales;  ///< A factor on each expert's routing weight.
  std::optional<tenon_activation_attributes> activation;  ///< In place of the config's.
  bool is_gated = true;
  float routing_epsilon = 1e-20F;     ///< Added to the sum of scores, unless they are a softmax.
  std::optional<Operand> expert_ids;  ///< In place of the router's top k.
};

/// A mixture of experts: each row of `x` goes through the top-k experts that the router picks from
/// its row of `router_input`.
Operand moe(ModelBuilder& m, Operand x, Operand router_input, const MoeOptions& options = {});

/// The layer's dense MLP if it has one, and otherwise its experts, with the shared one if any.
Operand mlp_or_moe(ModelBuilder& m, Operand x, const MoeOptions& options = {});

}  // namespace tenon
