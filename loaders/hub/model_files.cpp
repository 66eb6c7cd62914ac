#include "loaders/hub/model_files.hpp"

#include <array>
#include <map>

#include <fmt/format.h>

#include "core/support/error.hpp"
#include "core/support/text.hpp"
#include "loaders/files/companion_files.hpp"
#include "loaders/hub/text.hpp"

namespace tenon::hub {
namespace {

using Paths = std::set<std::string>;
using Models = std::vector<GgufModel>;

constexpr std::string_view default_quantization = "Q4_K_M";
constexpr std::string_view extension = ".gguf";

/// In `pattern`, # stands for a digit.
bool begins_like(std::string_view text, std::string_view pattern) {
  const auto fits = [](char c, char wanted) { return wanted == '#' ? is_digit(c) : c == wanted; };
  return std::ranges::equal(text.substr(0, pattern.size()), pattern, fits);
}

std::string shard_path(std::string_view name, unsigned shard, unsigned shards) {
  return fmt::format("{}-{:05}-of-{:05}{}", name, shard, shards, extension);
}

GgufModel model_of(const std::string& path) {
  constexpr std::string_view numbering = "-#####-of-#####";
  const std::string stem = path.substr(0, path.size() - extension.size());
  const size_t end = stem.size() - std::min(stem.size(), numbering.size());
  if (!begins_like(stem.substr(end), numbering) || stem.ends_with("00000")) return {stem, path};
  const std::string name = stem.substr(0, end);
  const auto shards = static_cast<unsigned>(std::stoul(stem.substr(stem.size() - 5)));
  return {name, shard_path(name, 1, shards), shards};
}

/// "Q4_K_M" for "Llama-3.2-1B.q4_k_m": the last word of the name that looks like a type.
std::string quantization_of(const GgufModel& model) {
  constexpr std::array types{"Q#", "IQ#", "TQ#", "F##", "BF##", "FP#", "MXFP#", "NVFP#"};
  constexpr std::string_view word_ends = "-./";
  const std::string name = upper_case(model.name);
  std::string found;
  for (size_t at = 0; at < name.size();) {
    const std::string rest = name.substr(at, name.find_first_of(word_ends, at) - at);
    if (std::ranges::any_of(types, [&](const char* type) { return begins_like(rest, type); })) {
      found = rest;
    }
    at += std::min(rest.find('_'), rest.size()) + 1;
  }
  return found;
}

std::string file_of(const std::string& path) {
  return upper_case(path.substr(path.rfind('/') + 1));
}

bool is_gguf_file(const std::string& path) {
  return path.ends_with(extension) && !file_of(path).starts_with('.');
}

bool is_mmproj_file(const std::string& path) {
  return is_gguf_file(path) && contains(file_of(path), "MMPROJ");
}

/// The letters and digits that name a model, without its type or the word "mmproj".
std::string subject_of(const std::string& path) {
  const GgufModel model = model_of(path);
  std::string name = file_of(model.name);
  for (const std::string& word :
       {std::string("MMPROJ"), "UD-" + quantization_of(model), quantization_of(model)}) {
    if (const size_t at = name.rfind(word); at != name.npos) name.erase(at, word.size());
  }
  std::erase_if(name, [](char c) { return c == '-' || c == '.' || c == '_' || c == ' '; });
  return name;
}

bool is_model_file(const std::string& path) {
  if (!is_gguf_file(path) || is_mmproj_file(path)) return false;
  const std::string file = file_of(path);
  // Many models have "imatrix" somewhere in their names, but with a quantization beside it.
  return file.find("IMATRIX") == file.npos || !quantization_of(model_of(path)).empty();
}

/// Where a path has a word such as "mtp", by which publishers mark a drafter.
enum class DrafterMark { none, inside, prefix };

DrafterMark drafter_mark(const GgufModel& model) {
  std::string words = '-' + upper_case(model.name) + '-';
  const size_t file = words.rfind('/') == words.npos ? 0 : words.rfind('/');
  std::ranges::replace_if(words, [](char c) { return c == '/' || c == '.' || c == '_'; }, '-');
  DrafterMark mark = DrafterMark::none;
  for (const std::string_view word : {"-MTP-", "-DFLASH-", "-EAGLE3-", "-DSPARK-"}) {
    if (words.substr(file).starts_with(word)) return DrafterMark::prefix;
    if (words.find(word) != words.npos) mark = DrafterMark::inside;
  }
  return mark;
}

/// What a model's name and size say about how large it is.
struct Extent {
  double bytes = 0;
  double weights = 0;
  std::string label;  ///< Such as "27B", if its name has one.
  bool is_marked = false;
};

Extent extent_of(const GgufModel& model, double bytes) {
  const std::string type = quantization_of(model);
  double bits = 0;
  for (auto c = std::ranges::find_if(type, is_digit); c != type.end() && is_digit(*c); ++c)
    bits = 10 * bits + (*c - '0');
  // Scales take about half a bit for each weight. A type that is not named is taken as middling.
  Extent extent{.bytes = bytes,
                .weights = 8 * bytes / (type.empty() ? 8 : bits + 0.5),
                .is_marked = drafter_mark(model) != DrafterMark::none};
  const std::string name = upper_case(model.name) + '-';
  for (size_t at = 0, end = 0; (end = name.find_first_of("-_/", at)) != name.npos; at = end + 1) {
    if (end > at + 1 && name[end - 1] == 'B' && is_digit(name[end - 2]))
      extent.label += name.substr(at, end - at);
  }
  return extent;
}

/// By each model's first file. A file as small as a Git LFS pointer says nothing of its model.
std::map<std::string, Extent> extents_of(const FileSizes& sizes) {
  constexpr uint64_t largest_pointer = 200;
  std::map<std::string, std::pair<GgufModel, double>> totals;
  for (const auto& [path, size] : sizes) {
    if (!is_model_file(path) || size <= largest_pointer) continue;
    const GgufModel model = model_of(path);
    totals.try_emplace(model.first, model, 0).first->second.second += static_cast<double>(size);
  }
  std::map<std::string, Extent> extents;
  for (const auto& [first, total] : totals) extents[first] = extent_of(total.first, total.second);
  return extents;
}

/// Bytes alone would take a 2-bit model for the drafter of its BF16. Weights alone would be misled
/// by a file whose experts keep their own type, whatever its name.
bool could_draft_for(const Extent& small, const Extent& large) {
  const bool is_sibling = large.is_marked && small.label != large.label;
  return !is_sibling && 2 * small.bytes < large.bytes && 3 * small.weights < large.weights;
}

bool is_in_drafter_folder(const GgufModel& model) {
  const size_t slash = model.name.rfind('/');
  return slash != model.name.npos &&
         drafter_mark({.name = model.name.substr(0, slash)}) == DrafterMark::prefix;
}

std::string choices(const Models& models) {
  std::set<std::string> names;
  for (const GgufModel& model : models) names.insert(shortest_name(model, models));
  return fmt::format("{}", fmt::join(names, ", "));
}

GgufModel choose_gguf(const RepoName& name, const Models& models) {
  const bool asked = !name.quantization.empty();
  const Models mains = main_models(models);
  if (!asked && mains.size() == 1) return mains.front();
  const std::string_view wanted = asked ? name.quantization : default_quantization;
  const Models found = matching(models, wanted);
  if (found.size() == 1) return found.front();
  if (mains.empty()) {
    fail(ErrorKind::not_found, "{} holds no model, but only drafters for one: {}", name.id(),
         choices(models));
  }
  fail(ErrorKind::not_found, "{0} has {1} {2} model. Write {0}:CHOICE, with one of: {3}{4}",
       name.id(), found.empty() ? "no" : "more than one", wanted,
       choices(found.empty() ? mains : found), drafters_note(models));
}

ModelFiles gguf_files(const RepoName& name, const GgufModel& model, const Paths& paths) {
  ModelFiles files{.entry = model.first};
  for (unsigned shard = 1; shard <= model.shards; ++shard) {
    std::string path = shard == 1 ? model.first : shard_path(model.name, shard, model.shards);
    if (!paths.contains(path)) fail(ErrorKind::not_found, "{} lacks the shard {}", name.id(), path);
    files.paths.push_back(std::move(path));
  }
  if (std::string mmproj = choose_mmproj(model.first, paths, true); !mmproj.empty()) {
    files.later_paths.push_back(std::move(mmproj));
  }
  return files;
}

ModelFiles folder_files(const Paths& paths) {
  // A single file wins over an index, as in transformers.
  ModelFiles files{.has_index = !paths.contains("model.safetensors"),
                   .later_paths = later_files(paths)};
  for (const CompanionFile& file : companion_files) {
    if (file.since == 1 && paths.contains(std::string(file.path)))
      files.paths.emplace_back(file.path);
  }
  files.paths.emplace_back(files.has_index ? shard_index_name : "model.safetensors");
  return files;
}

}  // namespace

bool is_shard_of(const GgufModel& model, const std::string& path) {
  return path.ends_with(extension) && model_of(path).first == model.first;
}

Models matching(const Models& models, std::string_view wanted) {
  const std::string key = upper_case(wanted);
  Models by_name, by_type, by_ending;
  for (const GgufModel& model : models) {
    const std::string name = upper_case(model.name);
    if (name == key || upper_case(model.first) == key) by_name.push_back(model);
    if (model.is_drafter) continue;
    if (quantization_of(model) == key) by_type.push_back(model);
    const auto ends_after = [&](char mark) { return name.ends_with(mark + key); };
    if (std::ranges::any_of(std::string_view("-./"), ends_after)) by_ending.push_back(model);
  }
  return !by_name.empty() ? by_name : !by_type.empty() ? by_type : by_ending;
}

std::string shortest_name(const GgufModel& model, const Models& all) {
  const std::string type = quantization_of(model);
  return !type.empty() && !model.is_drafter && matching(all, type).size() == 1 ? type : model.first;
}

Models find_gguf_models(const Paths& paths, const FileSizes& sizes) {
  std::map<std::string, GgufModel> by_first;
  for (const std::string& path : paths) {
    if (!is_model_file(path)) continue;
    const GgufModel model = model_of(path);
    by_first.emplace(model.first, model);
  }
  Models models;
  for (const auto& entry : by_first) models.push_back(entry.second);
  const std::map<std::string, Extent> extents = extents_of(sizes);
  const bool all_in_drafter_folders = std::ranges::all_of(models, is_in_drafter_folder);
  // A whole model that includes its MTP layers has the word too, but is as large as the others.
  const auto is_small = [&](const GgufModel& model) {
    const auto own = extents.find(model.first);
    if (own == extents.end()) return is_in_drafter_folder(model) && !all_in_drafter_folders;
    return std::ranges::any_of(
        extents, [&](const auto& other) { return could_draft_for(own->second, other.second); });
  };
  for (GgufModel& model : models) {
    const DrafterMark mark = drafter_mark(model);
    model.is_drafter =
        mark == DrafterMark::prefix || (mark == DrafterMark::inside && is_small(model));
  }
  return models;
}

std::string drafters_note(const Models& models) {
  std::vector<std::string_view> files;
  for (const GgufModel& model : models) {
    if (model.is_drafter) files.push_back(model.first);
  }
  if (files.empty()) return "";
  return fmt::format(". Left out as drafters, which only a whole file name selects: {}",
                     fmt::join(files, ", "));
}

Models main_models(Models models) {
  std::erase_if(models, [](const GgufModel& model) { return model.is_drafter; });
  return models;
}

std::vector<std::string> mmproj_files(const Paths& paths) {
  std::vector<std::string> found;
  std::ranges::copy_if(paths, std::back_inserter(found), is_mmproj_file);
  return found;
}

std::string choose_mmproj(const std::string& model, const Paths& paths, bool is_repository) {
  if (!is_model_file(model)) return "";
  if (std::string own = mmproj_name_for(model).string(); paths.contains(own)) return own;
  const std::string subject = subject_of(model);
  const bool is_only_model = std::ranges::all_of(
      main_models(find_gguf_models(paths)),
      [&](const GgufModel& other) { return subject_of(other.first) == subject; });
  // The lowest wins: first by how well its name fits, and then by its type.
  constexpr std::array<std::string_view, 3> best_types{"F16", "BF16", "F32"};
  std::map<std::pair<int, ptrdiff_t>, std::string> ranked;
  for (const std::string& path : mmproj_files(paths)) {
    const std::string own = subject_of(path);
    const bool is_unnamed = own.empty() || own == "MODEL";
    if (own != subject && !is_repository && !(is_unnamed && is_only_model)) continue;
    const auto* type = std::ranges::find(best_types, quantization_of(model_of(path)));
    ranked.emplace(std::pair(own == subject ? 0
                             : is_unnamed   ? 1
                                            : 2,
                             type - best_types.begin()),
                   path);
  }
  return ranked.empty() ? "" : ranked.begin()->second;
}

std::filesystem::path mmproj_name_for(const std::filesystem::path& model) {
  return model.parent_path() / ("mmproj-" + model.filename().string());
}

std::vector<std::string> later_files(const Paths& paths) {
  std::vector<std::string> found;
  const auto add = [&](std::string_view path) {
    if (paths.contains(std::string(path))) found.emplace_back(path);
  };
  for (const CompanionFile& file : companion_files) {
    if (file.since > 1) add(file.path);
  }
  if (!paths.contains("tokenizer.json")) std::ranges::for_each(other_tokenizer_files, add);
  return found;
}

ModelFiles choose_files(const RepoName& name, const FileSizes& files, bool can_quantize) {
  Paths paths;
  for (const auto& entry : files) paths.insert(entry.first);
  const bool is_folder = paths.contains("config.json") &&
                         (paths.contains("model.safetensors") || paths.contains(shard_index_name));
  if (is_folder && name.quantization.empty()) return folder_files(paths);
  const Models models = find_gguf_models(paths, files);
  if (is_folder && can_quantize && matching(models, name.quantization).empty())
    return folder_files(paths);
  if (is_folder ? !main_models(models).empty() || !matching(models, name.quantization).empty()
                : !models.empty())
    return gguf_files(name, choose_gguf(name, models), paths);
  if (is_folder) {
    fail(ErrorKind::not_found,
         "{0} has no GGUF {3}, and Tenon does not make {1}. Leave out ':{1}' to use its "
         "safetensors, or see `tenon quantize --help`{2}",
         name.id(), name.quantization, drafters_note(models), models.empty() ? "files" : "model");
  }
  fail(ErrorKind::not_found,
       "{} holds no model that Tenon reads: neither GGUF, nor config.json with safetensors weights",
       name.id());
}

}  // namespace tenon::hub
