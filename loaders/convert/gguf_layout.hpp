#pragma once

#include "core/models/checkpoint.hpp"

namespace tenon {

/// A folder's model, as if it had been loaded from GGUF: with that format's order of heads, its
/// stacks of experts, and its names. Nothing is read.
Checkpoint in_gguf_layout(Checkpoint from_folder);

}  // namespace tenon
