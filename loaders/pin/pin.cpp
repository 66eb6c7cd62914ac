#include "loaders/pin/pin.hpp"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <sys/stat.h>

#include "core/support/error.hpp"
#include "loaders/files/companion_files.hpp"
#include "loaders/files/digest.hpp"
#include "loaders/files/json_field.hpp"
#include "loaders/files/json_file.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Table = std::map<std::string, std::string>;

constexpr std::string_view format = "tenon-pin/1";

std::string sha256_of(const File& file, const Pinner::Progress& progress) {
  Digest digest;
  digest.add(file, [&](uint64_t done) {
    if (!progress(file.path().filename().string(), done, file.size())) {
      fail(ErrorKind::cancelled, "hashing was cancelled");
    }
  });
  return digest.finish();
}

Table read_table(JsonField object) {
  if (!object) object.reject("an object");
  Table table;
  object.for_each_member(
      [&](std::string_view key, JsonField value) { table.emplace(key, value.string()); });
  return table;
}

/// What is wrong with each entry that is not as it was pinned.
void add_faults(const Table& pinned, const Table& found, std::string_view what,
                std::vector<std::string>& faults) {
  for (const auto& [name, expected] : pinned) {
    const auto actual = found.find(name);
    if (actual == found.end()) {
      faults.push_back(fmt::format("the {} {} is missing", what, name));
    } else if (actual->second != expected) {
      faults.push_back(
          fmt::format("the {} {} is {}, not {}", what, name, actual->second, expected));
    }
  }
  for (const auto& entry : found) {
    if (!pinned.contains(entry.first))
      faults.push_back(fmt::format("the {} {} is not pinned", what, entry.first));
  }
}

/// Takes out of `found`, and names, the unpinned files that a pin of `revision` could not know.
std::vector<std::string> take_later_files(Table& found, const Table& pinned, uint32_t revision) {
  std::vector<std::string> names;
  for (const auto& [name, hash] : found) {
    if (!pinned.contains(name) && first_read_in(name) > revision) names.push_back(name);
  }
  for (const std::string& name : names) found.erase(name);
  return names;
}

}  // namespace

struct Pinner::Part {
  std::string kind;
  std::string name;
  Table sha256;             ///< By file.
  Table tensors;            ///< The type and the shape of each.
  uint32_t companions = 1;  ///< The revision of the list of files that it was made with.

  Json to_json() const {
    return {{"kind", kind}, {"name", name}, {"sha256", sha256}, {"tensors", tensors}};
  }

  static std::vector<Part> read_all(const fs::path& path) {
    const JsonDocument manifest(read_own_json_file(path, format, "a pin file", "tenon pin"),
                                "the pin file " + path.string());
    if (!manifest["parts"]) manifest["parts"].reject("a list");
    std::vector<Part> parts;
    manifest["parts"].for_each_element([&](JsonField part) {
      parts.push_back({part["kind"].get<std::string>(), part["name"].get<std::string>(),
                       read_table(part["sha256"]), read_table(part["tensors"]),
                       manifest["companions"].find<uint32_t>().value_or(1)});
    });
    return parts;
  }
};

/// Of a subject with one part of a manifest.
struct Pinner::Comparison {
  std::string manifest;
  std::string pinned_name;
  std::vector<std::string> faults;
  std::vector<std::string> later_files;  ///< Read, though the pin's release did not read them.
  StoredFiles pinned_weights;            ///< Of the optional ones.
  StoredFiles unpinned_weights;

  auto distance() const {
    return std::pair(faults.size(), later_files.size() + unpinned_weights.size());
  }

  /// What a pin that passes does not cover, if anything.
  std::string omissions() const {
    std::vector<std::string> clauses;
    if (!later_files.empty()) {
      clauses.push_back(fmt::format("{}, which its release did not read and this one does",
                                    fmt::join(later_files, ", ")));
    }
    if (!unpinned_weights.empty()) {
      clauses.push_back(fmt::format("{}, which will not be loaded",
                                    fmt::join(std::views::keys(unpinned_weights), ", ")));
    }
    return fmt::format("{}", fmt::join(clauses, ", or "));
  }
};

std::string Pinner::hash(const fs::path& path, const Progress& progress) {
  const auto identify = [&]() -> std::optional<Identity> {
    struct stat status{};
    std::error_code error;
    const fs::file_time_type written = fs::last_write_time(path, error);
    if (error || ::stat(path.c_str(), &status) != 0) return std::nullopt;
    // Unlike the time of writing, that of a change cannot be set back, but it has only seconds.
    return Identity{static_cast<int64_t>(status.st_dev), static_cast<int64_t>(status.st_ino),
                    status.st_ctime, static_cast<int64_t>(written.time_since_epoch().count())};
  };
  const std::optional<Identity> before = identify();
  if (const std::scoped_lock lock(mutex_); before && hashes_.contains(*before))
    return hashes_.at(*before);
  const std::string digest = sha256_of(File(path), progress);
  if (!before || identify() != before)
    fail(ErrorKind::io, "{} changed while it was read", path.string());
  const std::scoped_lock lock(mutex_);
  return hashes_[*before] = digest;
}

Pinner::Part Pinner::describe(const PinSubject& subject, const StoredFiles& left_out,
                              const Progress& progress) {
  Part part{subject.kind, subject.name};
  for (const auto& [name, path] : stored_files(subject.path, left_out))
    part.sha256[name] = hash(path, progress);
  for (const StoredTensor& tensor : stored_tensors(subject.path, left_out)) {
    part.tensors[tensor.name] = fmt::format("{} [{}]", tensor.type, fmt::join(tensor.shape, ", "));
  }
  return part;
}

std::string Pinner::make_manifest(std::span<const PinSubject> subjects, const Progress& progress) {
  Json manifest{{"format", format}, {"companions", companions_revision}};
  for (const PinSubject& subject : subjects)
    manifest["parts"].push_back(describe(subject, {}, progress).to_json());
  return manifest.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::vector<std::string> Pinner::names_in(const fs::path& manifest) {
  std::vector<std::string> names;
  for (const Part& part : Part::read_all(manifest)) names.push_back(part.name);
  return names;
}

Pinner::Comparison Pinner::compare(const PinSubject& subject, const Part& pinned,
                                   const Progress& progress) {
  Comparison result{.pinned_name = pinned.name};
  if (subject.kind == "model") {
    for (const auto& file : optional_weights(subject.path)) {
      const bool is_pinned = pinned.sha256.contains(file.first);
      (is_pinned ? result.pinned_weights : result.unpinned_weights).insert(file);
    }
  }
  Part found = describe(subject, result.unpinned_weights, progress);
  result.later_files = take_later_files(found.sha256, pinned.sha256, pinned.companions);
  add_faults(pinned.sha256, found.sha256, "file", result.faults);
  add_faults(pinned.tensors, found.tensors, "tensor", result.faults);
  return result;
}

/// A server checks one model as it starts, as it estimates its memory, and at each load.
void Pinner::warn_once(const Log& log, const std::string& message) {
  if (const std::scoped_lock lock(mutex_); !warnings_.insert(message).second) return;
  log.warn("{}", message);
}

StoredFiles Pinner::verify(const PinSubject& subject, std::span<const fs::path> manifests,
                           const Progress& progress, const Log& log) {
  std::vector<Comparison> comparisons;
  for (const fs::path& manifest : manifests) {
    for (const Part& part : Part::read_all(manifest)) {
      if (part.kind != subject.kind) continue;
      comparisons.push_back(compare(subject, part, progress));
      comparisons.back().manifest = manifest.string();
    }
  }
  const std::string path = subject.path.string();
  if (comparisons.empty())
    fail(ErrorKind::invalid_file, "{} is not pinned: no pin file has any {}", path, subject.kind);
  const Comparison& nearest = *std::ranges::min_element(comparisons, {}, &Comparison::distance);
  if (!nearest.faults.empty()) {
    fail(ErrorKind::invalid_file, "{} is not the {} that {} pins as {}: {}", path, subject.kind,
         nearest.manifest, nearest.pinned_name, nearest.faults.front());
  }
  const std::string omissions = nearest.omissions();
  if (!omissions.empty() && subject.kind == "model") {
    warn_once(log, fmt::format("{0} does not pin {1}. To pin again, run `tenon pin {2} --out {0}`, "
                               "with any --lora or --draft-model as before",
                               nearest.manifest, omissions, path));
  }
  return nearest.pinned_weights;
}

}  // namespace tenon
