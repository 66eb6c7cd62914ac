#pragma once

#include <memory>

#include "core/engine/drafting/proposer.hpp"

namespace tenon {

/// Prompt lookup decoding: drafts what followed the same n-gram earlier in the sequence.
std::unique_ptr<Proposer> make_prompt_lookup_proposer();

}  // namespace tenon
