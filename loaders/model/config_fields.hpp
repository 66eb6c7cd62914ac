#pragma once

#include "core/models/config_field.hpp"
#include "loaders/metadata/config_reader.hpp"

// Reading a family's ConfigFields. In each call, `key` is the field's key in the format at hand.

namespace tenon {

/// Sets the field's member from the file, or to the key's default. A `derived` key sets nothing.
void read_field(const ConfigReader& settings, const ConfigField& field, const ConfigKey& key,
                ModelConfig& config);

bool is_derived(const ConfigKey& key);

/// Whether the member holds the key's default, or 0 if the key has none.
bool holds_default(const ConfigField& field, const ConfigKey& key, ModelConfig config);

/// The usual one in transformers, which GGUF takes too.
std::string_view activation_name(ModelConfig::Activation activation);

}  // namespace tenon
