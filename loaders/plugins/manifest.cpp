#include "loaders/plugins/manifest.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "core/support/error.hpp"
#include "core/support/parse_number.hpp"
#include "loaders/config/backend_settings.hpp"
#include "loaders/config/toml_file.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;
using Int32 = std::numeric_limits<int32_t>;

constexpr int64_t manifest_format = 1;
constexpr size_t most_tunable_values = 8;
constexpr std::array<std::string_view, 3> kinds_of_evidence{"compiled", "emulated", "device"};

std::string read_name(const ConfigValue& value) {
  if (!is_plugin_name(value.string())) value.reject("a name made of a-z, 0-9, '-' and '_'");
  return value.text;
}

void read_abi(const ConfigValue& value, Manifest& manifest) {
  const std::vector<std::string_view> parts = split(value.string(), '.');
  const auto major = parse_number<uint32_t>(parts.front());
  const auto minor = parse_number<uint32_t>(parts.back());
  if (parts.size() != 2 || !major || !minor) value.reject(R"(a major and a minor, as in "1.0")");
  manifest.abi_major = *major;
  manifest.abi_minor = *minor;
}

fs::path read_library(const ConfigValue& value, const fs::path& manifest) {
  const std::string& name = value.string();
  if (name.empty() || name.starts_with('.') || name.find('/') != std::string::npos) {
    value.reject("the name of a file beside the manifest");
  }
  return (fs::is_symlink(manifest) ? fs::canonical(manifest) : manifest).parent_path() / name;
}

void read_tunables(const ConfigValue& table, Phase phase, std::vector<Tunable>& tunables) {
  for (const ConfigValue& option : table.members()) {
    Tunable& tunable = tunables.emplace_back(Tunable{option.name, {}, phase});
    for (const ConfigValue& value : option.list()) tunable.values.push_back(value.scalar());
    if (tunable.values.size() < 2 || tunable.values.size() > most_tunable_values)
      option.reject(fmt::format("a list of 2 to {} values", most_tunable_values));
  }
}

Manifest read_fields(const fs::path& path) {
  const ConfigValue root = read_toml_file(path);
  if (const int64_t format = root.member("format").integer(1, Int32::max());
      format != manifest_format) {
    fail(ErrorKind::unsupported, "{} has manifest format {}, but this host reads {}; update Tenon",
         path.string(), format, manifest_format);
  }
  Manifest manifest{.path = path};
  manifest.name = read_name(root.member("name"));
  manifest.group = read_name(root.member("group"));
  manifest.version = root.member("version").string();
  read_abi(root.member("abi"), manifest);
  manifest.library = read_library(root.member("library"), path);
  manifest.architecture = root.member("architecture").string();
  for (const ConfigValue& feature : root.member("cpu_features").list()) {
    manifest.cpu_features.push_back(feature.string());
  }
  manifest.priority = static_cast<int32_t>(root.member("priority").integer(0, Int32::max()));
  manifest.evidence = kinds_of_evidence.at(root.member("evidence").choice(kinds_of_evidence));
  for (const ConfigValue& member : root.members()) {
    if (member.name == "tune_prefill") read_tunables(member, Phase::prefill, manifest.tunables);
    if (member.name == "tune_decode") read_tunables(member, Phase::decode, manifest.tunables);
  }
  return manifest;
}

/// The manifests of a folder. `damaged` gets a line for each file that could not be read as one.
std::vector<Manifest> read_folder(const fs::path& folder, std::string& damaged) {
  std::vector<Manifest> manifests;
  for (const fs::path& file : manifest_files(folder)) {
    try {
      manifests.push_back(read_manifest(file));
    } catch (const Error& error) {
      damaged += fmt::format("\n  {}", error.what());
    }
  }
  return manifests;
}

}  // namespace

std::string Manifest::abi() const { return fmt::format("{}.{}", abi_major, abi_minor); }

Manifest read_manifest(const fs::path& path) {
  try {
    return read_fields(fs::absolute(path));
  } catch (...) {
    // A malformed manifest is a bad file. Only a config file counts as the user's bad argument.
    const Error error = current_error();
    const bool malformed = error.kind() == ErrorKind::invalid_argument;
    throw Error(malformed ? ErrorKind::invalid_file : error.kind(), error.what());
  }
}

std::vector<fs::path> manifest_files(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    const std::string name = at->path().filename();
    if (name.ends_with(".toml") && !name.starts_with('.') && name != "tenon.toml") {
      files.push_back(at->path());
    }
  }
  if (error) fail(ErrorKind::io, "cannot read {}: {}", folder.string(), error.message());
  std::ranges::sort(files);
  return files;
}

Manifest find_manifest(const fs::path& path) {
  std::error_code ignored;
  if (!fs::exists(path, ignored)) fail(ErrorKind::not_found, "{} does not exist", path.string());
  const bool is_folder = fs::is_directory(path, ignored);
  if (!is_folder && path.extension() == ".toml") return read_manifest(path);

  std::string damaged;
  std::vector<Manifest> found =
      read_folder(is_folder ? path : fs::absolute(path).parent_path(), damaged);
  std::erase_if(found, [&](const Manifest& manifest) {
    return !is_folder && manifest.library.filename() != path.filename();
  });
  if (found.empty()) {
    fail(ErrorKind::not_found, "there is no plugin manifest (NAME.toml) {} {}{}",
         is_folder ? "in" : "that names, and lies beside,", path.string(), damaged);
  }
  if (found.size() > 1) {
    std::string names;
    for (const Manifest& manifest : found) names += "\n  " + manifest.path.string();
    fail(ErrorKind::invalid_argument, "{} stands for several plugins; name one manifest:{}",
         path.string(), names);
  }
  return found.front();
}

}  // namespace tenon
