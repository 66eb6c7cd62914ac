#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "loaders/hub/repo_name.hpp"

// Which of a repository's or a folder's files make up a model, judged by their names and sizes.

namespace tenon::hub {

constexpr const char* shard_index_name = "model.safetensors.index.json";

/// In bytes, by path.
using FileSizes = std::map<std::string, uint64_t>;

struct GgufModel {
  std::string name;   ///< The path, without the shard's number or the extension.
  std::string first;  ///< The file to open. It may be missing, if the model is split.
  unsigned shards = 1;
  bool is_drafter = false;  ///< A head for speculation, which only its whole name selects.
};

/// Leaves out the GGUF files that are no model: vision projectors and importance matrices.
/// `sizes` tell drafters from whole models, and may cover more of the repository than `paths`.
std::vector<GgufModel> find_gguf_models(const std::set<std::string>& paths,
                                        const FileSizes& sizes = {});

/// A sentence to end an error with, which names the drafters. Empty if there are none.
std::string drafters_note(const std::vector<GgufModel>& models);

/// Those that are no drafters.
std::vector<GgufModel> main_models(std::vector<GgufModel> models);

bool is_shard_of(const GgufModel& model, const std::string& path);

/// The models that `wanted` names, by the strictest reading that finds any: a whole file name, a
/// quantization, or the last words of a name, as in UD-Q4_K_XL.
std::vector<GgufModel> matching(const std::vector<GgufModel>& models, std::string_view wanted);

/// The least that one must type to get `model`, and none of the others.
std::string shortest_name(const GgufModel& model, const std::vector<GgufModel>& all);

/// The mmproj files among `paths`, which hold vision encoders.
std::vector<std::string> mmproj_files(const std::set<std::string>& paths);

/// The one that goes with a model's file, by their names; or "". In one repository, which is for
/// one model, any does if no name tells.
std::string choose_mmproj(const std::string& model, const std::set<std::string>& paths,
                          bool is_repository);

/// What `tenon quantize` calls the mmproj file of a model's.
std::filesystem::path mmproj_name_for(const std::filesystem::path& model);

struct ModelFiles {
  std::vector<std::string> paths;
  std::string entry;       ///< The GGUF file to open; empty for a Hugging Face folder.
  bool has_index = false;  ///< The files that the shard index names are needed too.
  /// Downloaded too, but a model that was cached before Tenon read them opens without them.
  std::vector<std::string> later_paths;
};

/// The `later_paths` of a Hugging Face folder.
std::vector<std::string> later_files(const std::set<std::string>& paths);

/// Throws not_found, with the choices, unless `files` hold exactly one model that `name` fits.
/// If `can_quantize`, safetensors stand in for a quantization that is not there.
ModelFiles choose_files(const RepoName& name, const FileSizes& files, bool can_quantize);

}  // namespace tenon::hub
