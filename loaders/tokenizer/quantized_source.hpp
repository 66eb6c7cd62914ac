#pragma once

#include <filesystem>
#include <optional>

#include "loaders/files/companion_files.hpp"
#include "loaders/files/file.hpp"
#include "loaders/gguf/metadata.hpp"

namespace tenon {

/// Holds the `companions_revision` of the release that converted a folder.
inline constexpr const char* companions_key = "tenon.companions";

/// A file that an earlier release quantized into the hub's cache lacks the settings which that
/// release did not read. This gives the snapshot that it was made from, whose text files are read
/// in its place: making the file again would take minutes, and would break its pins.
inline std::optional<std::filesystem::path> newer_text_source(const std::filesystem::path& file,
                                                              const GgufMetadata& metadata) {
  const std::filesystem::path commit = file.parent_path();
  if (commit.parent_path().filename() != quantized_folder ||
      metadata.find<uint32_t>(companions_key) >= companions_revision) {
    return std::nullopt;
  }
  auto snapshot = commit.parent_path().parent_path() / "snapshots" / commit.filename();
  if (!is_present(snapshot / "tokenizer.json")) return std::nullopt;
  return snapshot;
}

}  // namespace tenon
