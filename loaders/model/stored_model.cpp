#include "loaders/model/stored_model.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "loaders/files/companion_files.hpp"
#include "loaders/files/file.hpp"
#include "loaders/gguf/gguf_file.hpp"
#include "loaders/hub/model_files.hpp"
#include "loaders/metadata/config_reader.hpp"
#include "loaders/model/pooling_config.hpp"
#include "loaders/safetensors/safetensors.hpp"
#include "loaders/tokenizer/quantized_source.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr const char* adapter_weights = "adapter_model.safetensors";

bool has_model_weights(const fs::path& folder) {
  return is_present(folder / "model.safetensors") ||
         is_present(folder / "model.safetensors.index.json");
}

}  // namespace

fs::path find_mmproj(const fs::path& gguf_file) {
  const auto is_snapshot = [](const fs::path& folder) {
    return folder.parent_path().filename() == "snapshots";
  };
  fs::path folder = fs::absolute(gguf_file).lexically_normal().parent_path();
  if (is_snapshot(folder.parent_path())) folder = folder.parent_path();
  std::set<std::string> names;
  std::error_code unreadable;
  for (const fs::path& path : fs::directory_iterator(folder, unreadable))
    names.insert(path.filename());
  const std::string name = hub::choose_mmproj(gguf_file.filename(), names, is_snapshot(folder));
  return name.empty() ? fs::path() : folder / name;
}

StoredFiles optional_weights(const fs::path& gguf_file_or_folder) {
  const fs::path& folder = gguf_file_or_folder;
  StoredFiles files;
  if (!is_folder(folder)) {
    if (fs::path mmproj = find_mmproj(folder); !mmproj.empty())
      files.emplace(mmproj_entry, std::move(mmproj));
    return files;
  }
  if (!has_model_weights(folder)) return files;
  for (const std::string_view name : optional_weight_files) {
    if (is_present(folder / name)) files.emplace(name, folder / name);
  }
  return files;
}

StoredFiles stored_files(const fs::path& gguf_file_or_folder, const StoredFiles& left_out) {
  StoredFiles files;
  if (!is_folder(gguf_file_or_folder)) {
    const GgufFile file(gguf_file_or_folder);
    for (const fs::path& shard : file.shards())
      files.emplace(fmt::format("shard {}", files.size() + 1), shard);
    const auto source = newer_text_source(gguf_file_or_folder, file.metadata());
    for (const CompanionFile& companion : companion_files) {
      if (source && is_present(*source / companion.path))
        files.emplace(fmt::format("{}{}", source_prefix, companion.path), *source / companion.path);
    }
    if (left_out.empty()) files.merge(optional_weights(gguf_file_or_folder));
    return files;
  }
  const fs::path& folder = gguf_file_or_folder;
  files = optional_weights(folder);
  const auto add = [&](const fs::path& path) {
    files.emplace(path.lexically_relative(folder).string(), path);
  };
  for (const CompanionFile& file : companion_files) {
    if (is_present(folder / file.path)) add(folder / file.path);
  }
  const bool has_modules = is_present(folder / "modules.json");
  for (const fs::path& path : fs::directory_iterator(folder)) {
    const std::string name = path.filename().string();
    if (name.ends_with("config.json") || name == "model.safetensors.index.json") add(path);
    if (!has_modules || !is_folder(path)) continue;
    if (is_present(path / "config.json")) add(path / "config.json");
  }
  for (const StoredTensor& tensor :
       has_modules ? read_dense_modules(folder) : std::vector<StoredTensor>())
    add(tensor.file->path());
  for (const auto& entry : left_out) files.erase(entry.first);
  // Last, so that a shard is listed whatever its name.
  for (const StoredTensor& tensor : stored_tensors(folder, left_out)) add(tensor.file->path());
  return files;
}

std::vector<StoredTensor> stored_tensors(const fs::path& gguf_file_or_folder,
                                         const StoredFiles& left_out) {
  const fs::path& path = gguf_file_or_folder;
  if (!is_folder(path)) {
    const GgufFile file(path);
    return {file.tensors().begin(), file.tensors().end()};
  }
  std::vector<StoredTensor> tensors;
  const bool has_adapter =
      is_present(path / adapter_weights) && !left_out.contains(adapter_weights);
  if (!has_adapter || has_model_weights(path)) tensors = read_safetensors_folder(path);
  if (has_adapter)
    std::ranges::move(read_safetensors_file(path / adapter_weights), std::back_inserter(tensors));
  return tensors;
}

std::string stored_architecture(const fs::path& gguf_file_or_folder) {
  const fs::path& path = gguf_file_or_folder;
  if (!is_folder(path))
    return std::string(
        GgufFile(path).metadata().find<std::string_view>("general.architecture").value_or(""));
  if (!is_present(path / "config.json")) return "";
  return ConfigReader::from_json_file(path / "config.json").text("model_type").value_or("");
}

}  // namespace tenon
