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
    {"1_LogitScore/config.json", 2},
    {"2_Dense/config.json", 2},
    {"2_Dense/model.safetensors", 2},
    {"2_Normalize/config.json", 2},
    {"3_Dense/config.json", 2},
    {"3_Dense/model.safetensors", 2},
    {"3_Normalize/config.json", 2},
    {"4_Normalize/config.json", 2},
    {"added_tokens.json", 2},
    {"additional_chat_templates/tool_use.jinja", 2},
    {"config_sentence_transformers.json", 2},
    {"hf_quant_config.json", 2},
    {"preprocessor_config.json", 2},
    {"processor_config.json", 2},
    {"sentence_bert_config.json", 2},
    {"tiktoken.model", 2},
    {"video_preprocessor_config.json", 2},
});

/// Weights in a model's folder that it runs without, and the settings that only they use. They
/// need no revision: a pin that lacks one passes, and the file then stays unloaded.
inline constexpr auto optional_weight_files =
    std::to_array<std::string_view>({"adapter_config.json", "adapter_model.safetensors"});

/// What pins call the mmproj file beside a GGUF model. It is optional in the same way.
inline constexpr std::string_view mmproj_entry = "mmproj";

/// Tokenizers in forms that are not read. A repository's is downloaded if it has no tokenizer.json,
/// so that the error can name it.
inline constexpr auto other_tokenizer_files =
    std::to_array<std::string_view>({"tokenizer.model", "spiece.model", "sentencepiece.bpe.model",
                                     "tekken.json", "vocab.json", "vocab.txt"});

/// In a cached repository, the folder of the files that were quantized there. The name has the
/// version of its layout.
inline constexpr std::string_view quantized_folder = "tenon-1";

/// Begins the name of a companion that lies with the safetensors which a GGUF file was made from.
inline constexpr std::string_view source_prefix = "source/";

/// The revision that first read a path. It is 1 for a path that is not listed, such as weights.
constexpr uint32_t first_read_in(std::string_view path) {
  if (path.starts_with(source_prefix))
    return std::max(2U, first_read_in(path.substr(source_prefix.size())));
  const auto* file = std::ranges::find(companion_files, path, &CompanionFile::path);
  return file == companion_files.end() ? 1 : file->since;
}

}  // namespace tenon
