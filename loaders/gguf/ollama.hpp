#pragma once

#include <vector>

#include "loaders/files/stored_tensor.hpp"
#include "loaders/gguf/metadata.hpp"

namespace tenon {

/// Ollama's converter has names of its own, leaves out settings that its runtime supplies, and
/// keeps a model's encoders in the same file. This gives its files llama.cpp's form, without those
/// encoders. A file that llama.cpp's converter writes today is left as it is.
void translate_from_ollama(GgufMetadata& metadata, std::vector<StoredTensor>& tensors);

}  // namespace tenon
