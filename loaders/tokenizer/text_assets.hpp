#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/support/log.hpp"
#include "core/text/tokenizer/tokenizer.hpp"

namespace tenon {

/// Everything that a model's files say about text.
struct TextAssets {
  /// The sampling settings that the model's authors recommend, where they state any.
  struct Sampling {
    std::optional<float> temperature;
    std::optional<float> top_p;
    std::optional<float> min_p;
    std::optional<float> repetition_penalty;
    std::optional<int> top_k;  ///< 0 for no limit.
  };

  std::shared_ptr<const Tokenizer> tokenizer;
  std::string chat_template;      ///< Jinja source. Empty if the model has none.
  std::string tool_use_template;  ///< The one named `tool_use`, for chats with tools. Often empty.
  /// The template's variables `bos_token`, `eos_token` and so on.
  std::map<std::string, std::string> special_tokens;
  std::vector<TokenId> end_tokens;  ///< Any of these ends a reply. Ascending.
  Sampling sampling;
};

/// Reads a Hugging Face folder, a GGUF file or any shard of a split one. It needs no weights.
TextAssets load_text_assets(const std::filesystem::path& gguf_file_or_folder, const Log& log);

}  // namespace tenon
