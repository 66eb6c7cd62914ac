#pragma once

#include <utility>

#include "core/support/error.hpp"
#include "loaders/convert/quantize_model.hpp"
#include "loaders/hub/resolve_model.hpp"

namespace tenon {

/// Makes any of the known mixes, without an importance matrix.
inline HubQuantizer hub_quantizer(uint32_t threads, QuantizeProgress progress, Log log) {
  const auto name_of = [](std::string_view type) {
    const Mix* mix = find_mix(type);
    return std::string(mix != nullptr ? mix->name : "");
  };
  auto write = [threads, progress, log](const std::filesystem::path& folder, std::string_view type,
                                        const std::filesystem::path& path) {
    OutputFile file(path);
    quantize_model(folder, {.mix = find_mix(type), .threads = threads}, file, progress, log);
    file.commit();
  };
  // The model runs without it, as it must in a cache that cannot be written to.
  auto write_encoder = [threads, progress = std::move(progress), log = std::move(log)](
                           const std::filesystem::path& folder, std::string_view type,
                           const std::filesystem::path& path) {
    try {
      write_mmproj(folder, {.mix = find_mix(type), .threads = threads}, path, {}, progress, {});
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::cancelled) throw;
      log.warn("the model will take no images: {}", error.what());
    }
  };
  return {name_of, std::move(write), std::move(write_encoder)};
}

}  // namespace tenon
