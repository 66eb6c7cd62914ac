#pragma once

#include <functional>
#include <span>

#include "core/engine/model/model.hpp"
#include "core/quantize/importance.hpp"

namespace tenon {

/// The tap that calibration needs: it keeps the input of every matmul.
void keep_matmul_inputs(Graph& graph);

/// Runs the tokens as a fresh sequence, and adds the input of each matmul. The model must have
/// been loaded with that tap. `on_step` is told how many tokens a step has done.
void collect_importance(Model& model, std::span<const TokenId> tokens, Importance& importance,
                        const std::function<void(size_t)>& on_step);

}  // namespace tenon
