#pragma once

#include "loaders/metadata/config_reader.hpp"

// The keys under a GGUF file's architecture are its hyperparameters. Each is read, is known to be
// harmless, or is an error.

namespace tenon {

/// Fails for a known setting that would change the arithmetic, unless the family has read it.
void refuse_unsupported_keys(const ConfigReader& settings);

/// Fails for a key that nothing has read, unless it is known to be harmless. Call it last.
void refuse_unread_keys(const ConfigReader& settings);

}  // namespace tenon
