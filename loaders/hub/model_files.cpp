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
  fail(ErrorKind::not_found, "{0} has {1} {2} model. Write {0}:CHOICE, with one of: {3}", name.id(),
       found.empty() ? "no" : "more than one", wanted, choices(found.empty() ? mains : found));
}

ModelFiles gguf_files(const RepoName& name, const GgufModel& model, const Paths& paths) {
  ModelFiles files{.entry = model.first};
  for (unsigned shard = 1; shard <= model.shards; ++shard) {
    std::string path = shard == 1 ? model.first : shard_path(model.name, shard, model.shards);
    if (!paths.contains(path)) fail(ErrorKind::not_found, "{} lacks the shard {}", name.id(), path);
    files.paths.push_back(std::move(path));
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

Models find_gguf_models(const Paths& paths) {
  std::map<std::string, GgufModel> by_first;
  for (const std::string& path : paths) {
    const std::string file = upper_case(path.substr(path.rfind('/') + 1));
    if (!path.ends_with(extension) || file.starts_with('.') || file.find("MMPROJ") != file.npos) {
      continue;
    }
    const GgufModel model = model_of(path);
    // Many models have "imatrix" somewhere in their names, but with a quantization beside it.
    if (file.find("IMATRIX") != file.npos && quantization_of(model).empty()) continue;
    by_first.emplace(model.first, model);
  }
  Models models;
  for (const auto& entry : by_first) models.push_back(entry.second);
  // A whole model that includes its MTP layers has the word too, but not beside one that lacks it.
  const bool has_unmarked = std::ranges::count(models, DrafterMark::none, drafter_mark) > 0;
  for (GgufModel& model : models) {
    const DrafterMark mark = drafter_mark(model);
    model.is_drafter = mark == DrafterMark::prefix || (mark == DrafterMark::inside && has_unmarked);
  }
  return models;
}

Models main_models(Models models) {
  std::erase_if(models, [](const GgufModel& model) { return model.is_drafter; });
  return models;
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

ModelFiles choose_files(const RepoName& name, const Paths& paths, bool can_quantize) {
  const bool is_folder = paths.contains("config.json") &&
                         (paths.contains("model.safetensors") || paths.contains(shard_index_name));
  if (is_folder && name.quantization.empty()) return folder_files(paths);
  const Models models = find_gguf_models(paths);
  if (is_folder && can_quantize && matching(models, name.quantization).empty())
    return folder_files(paths);
  if (is_folder ? !main_models(models).empty() || !matching(models, name.quantization).empty()
                : !models.empty())
    return gguf_files(name, choose_gguf(name, models), paths);
  if (is_folder) {
    fail(ErrorKind::not_found,
         "{0} has no GGUF files, and Tenon does not make {1}. Leave out ':{1}' to use its "
         "safetensors, or see `tenon quantize --help`",
         name.id(), name.quantization);
  }
  fail(ErrorKind::not_found,
       "{} holds no model that Tenon reads: neither GGUF, nor config.json with safetensors weights",
       name.id());
}

}  // namespace tenon::hub
