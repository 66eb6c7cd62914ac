#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "loaders/convert/gguf_model.hpp"
#include "loaders/convert/mix.hpp"

namespace tenon {

/// The vision encoder in a Hugging Face folder, as an mmproj file has it. Nothing if there is none,
/// and with a warning if it cannot be read or written.
std::optional<GgufContent> read_as_mmproj(const std::filesystem::path& folder, const Log& log);

/// A quantized model's encoder is Q8_0: it is small, and its errors reach every token of an image.
std::vector<GgufTensorEntry> choose_mmproj_types(const GgufContent& content, const Mix& mix);

}  // namespace tenon
