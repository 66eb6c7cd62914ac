// The files beside a model's weights that loading reads. Downloads and pins both follow this list.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace tenon {

/// Raise it in each release that reads more files. Pins, and the GGUF files that Tenon writes,
/// record it, so that a file which their release did not read is not taken for an intruder.
inline constexpr uint32_t companions_revision = 2;

struct CompanionFile {
  std::string_view path;
  uint32_t since = 1;  ///< The revision that first read it.
};

inline constexpr auto companion_files = std::to_array<CompanionFile>({
    {"config.json"},
    {"generation_config.json"},
    {"tokenizer.json"},
    {"tokenizer_config.json"},
    {"special_tokens_map.json"},
    {"chat_template.jinja"},
    {"chat_template.json"},
    {"modules.json"},
    {"1_Pooling/config.json"},
    {"added_tokens.json", 2},
    {"additional_chat_templates/tool_use.jinja", 2},
    {"config_sentence_transformers.json", 2},
    {"sentence_bert_config.json", 2},
});

/// The revision that first read a path. It is 1 for a path that is not listed, such as weights.
constexpr uint32_t first_read_in(std::string_view path) {
  const auto* file = std::ranges::find(companion_files, path, &CompanionFile::path);
  return file == companion_files.end() ? 1 : file->since;
}

}  // namespace tenon
