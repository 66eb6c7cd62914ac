#include "loaders/plugins/probe_cache.hpp"

#include <cctype>
#include <cstring>
#include <fstream>
#include <sstream>

#include <fmt/format.h>

#include "core/support/error.hpp"
#include "loaders/config/user_folders.hpp"
#include "loaders/files/digest.hpp"
#include "loaders/files/environment.hpp"
#include "loaders/files/output_file.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr int cache_format = 1;
constexpr size_t digest_bytes = 32;
constexpr std::string_view pass_label = "devices ";
constexpr std::string_view failed_label = " except ";
constexpr std::chrono::minutes timeout_lifetime{10};

/// Raise it whenever the known-answer tests get stricter, to invalidate the cached passes.
constexpr std::string_view tests_revision = "4";

/// The length prefix keeps two different lists of fields from hashing alike.
void add_field(Digest& digest, std::string_view field) {
  digest.add(fmt::format("{}:{}", field.size(), field));
}

std::string key_of(const Manifest& manifest, const Machine& machine, const BackendOptions& options,
                   ProbeMode mode) {
  Digest digest;
  add_field(digest, mode == ProbeMode::spawn ? "spawn" : "in-process");  // In-process tests less.
  add_field(digest, TENON_HOST_VERSION);  // A later host may test more.
  add_field(digest, tests_revision);
  add_field(digest, machine.architecture);
  add_field(digest, machine.model);
  for (const auto& [name, usable] : machine.features) add_field(digest, usable ? name : "");
  for (const auto& [key, value] : options) {
    add_field(digest, key);
    add_field(digest, value);
  }
  digest.add(File(manifest.library));
  return digest.finish();
}

std::string digest_of(const std::vector<DeviceInfo>& devices) {
  Digest digest;
  for (const DeviceInfo& device : devices) {
    add_field(digest, device.description);
    add_field(digest, device.driver);
  }
  return digest.finish();
}

std::string read_if_possible(const fs::path& file) {
  try {
    return read_text_file(file, 1 << 16);
  } catch (const Error&) {
    return "";
  }
}

fs::path device_file(fs::path plugin_file, uint32_t index) {
  return plugin_file += fmt::format(".{}", index);
}

/// Ties a device's refusal to the list in which its index counts.
std::string devices_line(const std::vector<DeviceInfo>& devices) {
  return fmt::format("among {}\n", digest_of(devices));
}

/// A hash of what may invalidate a cached refusal. A refused plugin cannot be started to list its
/// devices, so this uses proxies: the boot id, since hardware and kernel drivers change at a
/// reboot, and the variables that choose libraries and devices or are named after the plugin, like
/// CUDA_*.
std::string environment_digest(const Manifest& manifest, std::chrono::milliseconds timeout) {
  std::string prefix = manifest.name + "_";
  for (char& c : prefix) c = c == '-' ? '_' : static_cast<char>(std::toupper(c));
  std::set<std::string_view> variables;
  for (char** entry = environment(); *entry != nullptr; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "="));
    if (name.starts_with(prefix) || name.starts_with("LD_") || name.starts_with("DYLD_") ||
        name.starts_with("ROCM_") || name.starts_with("HSA_") ||
        name.ends_with("_VISIBLE_DEVICES")) {
      variables.emplace(*entry);
    }
  }
  std::string boot;
  std::getline(std::ifstream("/proc/sys/kernel/random/boot_id"), boot);

  Digest digest;
  add_field(digest, boot);
  add_field(digest, std::to_string(timeout.count()));
  for (const std::string_view variable : variables) add_field(digest, variable);
  return digest.finish();
}

}  // namespace

ProbeCache::ProbeCache(const Manifest& manifest, const Machine& machine,
                       const BackendOptions& options, ProbeMode mode,
                       std::chrono::milliseconds timeout)
    : library_(manifest.library) {
  const std::optional<fs::path> folder = user_folder(UserFolder::cache);
  if (!folder) return;
  const std::string key = key_of(manifest, machine, options, mode);
  file_ = *folder / "probes" / fmt::format("{}-{}", manifest.name, key.substr(0, 16));
  heading_ = fmt::format("tenon probe, format {}\nkey {}\n", cache_format, key);
  environment_digest_ = environment_digest(manifest, timeout);

  const std::string text = read_if_possible(*file_);
  if (!text.starts_with(heading_)) return;
  const std::string body = text.substr(heading_.size());
  if (body.starts_with(pass_label)) {
    read_pass(body);
  } else {
    refusal_ = read_refusal(*file_, body);
  }
}

void ProbeCache::read_pass(const std::string& body) {
  std::istringstream lines(body.substr(pass_label.size()));
  std::string first;
  std::getline(lines, first);
  Pass pass{first.substr(0, 2 * digest_bytes)};
  if (const size_t label = first.find(failed_label); label != std::string::npos) {
    pass.failed = read_device_set(first.substr(label + failed_label.size())).value_or(DeviceSet());
  }
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('/')) pass.libraries.insert(line);
  }
  const bool whole = pass.devices_digest.size() == 2 * digest_bytes;
  if (whole && body == pass_text(pass)) pass_ = std::move(pass);
}

/// A pass with failed devices expires as a refusal does, since a reboot or a variable may give the
/// index of a device that passed to one that is described alike and failed.
std::string ProbeCache::pass_text(const Pass& pass) const {
  std::string text = std::string(pass_label) + pass.devices_digest;
  if (!pass.failed.empty()) {
    text += fmt::format("{}{}\ncircumstances {}", failed_label, write_device_set(pass.failed),
                        environment_digest_);
  }
  return text + describe(pass.libraries);
}

std::string ProbeCache::read_refusal(const fs::path& file, const std::string& body) const {
  const auto earlier = probe_protocol::read_refusal(body.substr(0, body.find('\n')));
  if (!earlier || body != refusal_text(*earlier)) return "";
  if (earlier->kind == ProbeRefusal::Kind::timeout) {
    std::error_code gone;
    const fs::file_time_type written = fs::last_write_time(file, gone);
    if (gone || abs(fs::file_time_type::clock::now() - written) >= timeout_lifetime) return "";
  }
  return earlier->reason;
}

std::string ProbeCache::refusal_text(const ProbeRefusal& refusal) const {
  return fmt::format("{}\ncircumstances {}{}", probe_protocol::write(refusal), environment_digest_,
                     describe(refusal.libraries));
}

/// Drivers are too large to hash at each start, so this lists their sizes and dates instead.
std::string ProbeCache::describe(const std::set<std::string>& dependencies) const {
  std::string text = "\n";
  // A copy of the plugin in another folder may find other libraries.
  if (!dependencies.empty()) text += fmt::format("for {}\n", library_.string());
  for (const std::string& path : dependencies) {
    std::error_code gone;
    text += fmt::format("{}\n  {} {}\n", path, fs::file_size(path, gone),
                        fs::last_write_time(path, gone).time_since_epoch().count());
  }
  return text + "end\n";
}

bool ProbeCache::covers(const std::vector<DeviceInfo>& devices) const {
  const DeviceSet& failed = pass_.failed;
  return pass_.devices_digest == digest_of(devices) && failed.size() < devices.size() &&
         (failed.empty() || *failed.rbegin() < devices.size());
}

bool ProbeCache::record(const std::vector<DeviceInfo>& devices, const DeviceSet& failed,
                        std::set<std::string> libraries) const {
  drop_own_library(libraries);
  return file_ && write(*file_, pass_text({digest_of(devices), failed, std::move(libraries)}));
}

void ProbeCache::add_to_pass(const std::vector<DeviceInfo>& devices,
                             const DeviceSet& passed) const {
  if (passed.empty() || !covers(devices)) return;
  DeviceSet failed = pass_.failed;
  for (const uint32_t index : passed) failed.erase(index);
  record(devices, failed, pass_.libraries);
}

void ProbeCache::record(ProbeRefusal refusal) const {
  if (!file_ || refusal.kind == ProbeRefusal::Kind::transient) return;
  drop_own_library(refusal.libraries);
  write(*file_, refusal_text(refusal));
}

std::string ProbeCache::refusal(const std::vector<DeviceInfo>& devices, uint32_t index) const {
  if (!file_) return "";
  const fs::path file = device_file(*file_, index);
  const std::string text = read_if_possible(file);
  const std::string start = heading_ + devices_line(devices);
  return text.starts_with(start) ? read_refusal(file, text.substr(start.size())) : "";
}

void ProbeCache::record(const std::vector<DeviceInfo>& devices, uint32_t index,
                        ProbeRefusal refusal) const {
  if (!file_ || refusal.kind == ProbeRefusal::Kind::transient) return;
  drop_own_library(refusal.libraries);
  write(device_file(*file_, index), devices_line(devices) + refusal_text(refusal));
}

/// The plugin's own library is no dependency: the cache key already has its hash.
void ProbeCache::drop_own_library(std::set<std::string>& libraries) const {
  std::error_code error;
  std::erase_if(libraries, [&](const auto& path) { return fs::equivalent(path, library_, error); });
}

bool ProbeCache::write(const fs::path& file, const std::string& body) const {
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  try {
    OutputFile output(file);
    output.write(heading_ + body);
    output.commit();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace tenon
