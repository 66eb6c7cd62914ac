#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "core/support/log.hpp"
#include "loaders/convert/mix.hpp"
#include "loaders/files/output_file.hpp"
#include "loaders/gguf/gguf_writer.hpp"

namespace tenon {

struct QuantizeRecipe {
  struct Override {
    std::string pattern;  ///< A shell's, for whole names: "blk.*.ffn_down.weight".
    const Encoding* encoding;
  };

  const Mix* mix = nullptr;
  std::vector<Override> overrides;   ///< The last that matches wins.
  std::filesystem::path importance;  ///< Empty for none.
  uint32_t threads = 1;
};

/// Counts bytes of the output. It cancels by returning false.
using QuantizeProgress = std::function<bool(uint64_t done, uint64_t total)>;

/// Writes a model as GGUF, a slab of rows at a time, and returns its tensors. The caller commits
/// the file. The bytes do not depend on the number of threads.
std::vector<GgufTensorEntry> quantize_model(const std::filesystem::path& gguf_file_or_folder,
                                            const QuantizeRecipe& recipe, OutputFile& file,
                                            const QuantizeProgress& progress, const Log& log);

/// Writes a model's vision encoder as the mmproj file `out`, which is none of `inputs`, and commits
/// it. A GGUF model's own is copied as it is. False if there is none.
bool write_mmproj(const std::filesystem::path& gguf_file_or_folder, const QuantizeRecipe& recipe,
                  const std::filesystem::path& out, std::span<const std::filesystem::path> inputs,
                  const QuantizeProgress& progress, const Log& log);

}  // namespace tenon
