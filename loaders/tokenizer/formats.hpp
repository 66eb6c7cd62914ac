#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>

#include "loaders/gguf/metadata.hpp"
#include "loaders/tokenizer/text_assets.hpp"

namespace tenon {

/// Is shown a tokenizer's description while the files that it points into are open.
using SpecVisitor = std::function<void(const TokenizerSpec&, const TextAssets&)>;

/// The two halves of load_text_assets, which adds the settings. Their end tokens may repeat.
TextAssets load_folder_assets(const std::filesystem::path& folder, const Log& log,
                              const SpecVisitor& visit = {});
TextAssets load_gguf_assets(const GgufMetadata& metadata, const Log& log);

/// Gives `assets` the tokenizer that `spec` describes, and names `source` in any error.
void set_tokenizer(TextAssets& assets, const TokenizerSpec& spec, std::string_view source);

}  // namespace tenon
