#pragma once

#include <memory>

#include "core/engine/drafting/proposer.hpp"

namespace tenon {

/// Drafts with a smaller model that has the target's tokens, for as long as its acceptance rate
/// repays its steps. If it fails, it warns and drafts no more.
std::unique_ptr<Proposer> make_draft_model_proposer(Model& model, const Model& target, Log log);

}  // namespace tenon
