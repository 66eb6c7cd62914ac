#include "loaders/plugins/probe_cache.hpp"

#include <array>
#include <cstdlib>
#include <memory>
#include <sstream>

#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/evp.h>
#include <unistd.h>

#include "core/support/error.hpp"
#include "loaders/config/user_folders.hpp"
#include "loaders/files/file.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr int cache_format = 1;
constexpr size_t digest_bytes = 32;

/// SHA-256 of a sequence of fields.
class Digest {
 public:
  Digest() { expect(context_ && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1); }

  void add(std::string_view field) {
    const uint64_t size = field.size();
    expect(EVP_DigestUpdate(context_.get(), &size, sizeof size) == 1 &&
           EVP_DigestUpdate(context_.get(), field.data(), field.size()) == 1);
  }

  void add_file(const fs::path& path) {
    constexpr uint64_t piece_bytes = 1 << 16;
    const File file(path);
    std::string piece;
    for (uint64_t offset = 0; offset < file.size(); offset += piece_bytes) {
      piece.resize(std::min(piece_bytes, file.size() - offset));
      file.read(offset, std::as_writable_bytes(std::span(piece)));
      add(piece);
    }
  }

  std::string finish() {
    std::array<unsigned char, digest_bytes> bytes{};
    expect(EVP_DigestFinal_ex(context_.get(), bytes.data(), nullptr) == 1);
    return fmt::format("{:02x}", fmt::join(bytes, ""));
  }

 private:
  static void expect(bool worked) {
    if (!worked) fail(ErrorKind::internal, "OpenSSL cannot compute SHA-256");
  }

  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

std::string key_of(const Manifest& manifest, const Machine& machine, const BackendOptions& options,
                   ProbeMode mode) {
  Digest digest;
  digest.add(mode == ProbeMode::spawn ? "spawn" : "in-process");  // The second misses more.
  digest.add(TENON_HOST_VERSION);                                 // A later host may test more.
  digest.add(machine.architecture);
  digest.add(machine.model);
  for (const auto& [name, usable] : machine.features) digest.add(usable ? name : "");
  for (const auto& [key, value] : options) {
    digest.add(key);
    digest.add(value);
  }
  digest.add_file(manifest.library);
  return digest.finish();
}

std::string digest_of(const std::vector<DeviceInfo>& devices) {
  Digest digest;
  for (const DeviceInfo& device : devices) {
    digest.add(device.description);
    digest.add(device.driver);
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

}  // namespace

ProbeCache::ProbeCache(const Manifest& manifest, const Machine& machine,
                       const BackendOptions& options, ProbeMode mode)
    : library_(manifest.library) {
  const std::optional<fs::path> folder = user_folder(UserFolder::cache);
  if (!folder) return;
  const std::string key = key_of(manifest, machine, options, mode);
  file_ = *folder / "probes" / fmt::format("{}-{}", manifest.name, key.substr(0, 16));
  heading_ = fmt::format("tenon probe pass, format {}\nkey {}\ndevices ", cache_format, key);

  const std::string text = read_if_possible(*file_);
  if (!text.starts_with(heading_)) return;
  std::istringstream lines(text.substr(heading_.size()));
  std::string devices;
  std::getline(lines, devices);
  std::set<std::string> dependencies;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('/')) dependencies.insert(line);
  }
  const bool whole = devices.size() == 2 * digest_bytes;
  if (whole && text == heading_ + devices + describe(dependencies)) devices_digest_ = devices;
}

/// Drivers are too large to hash at each start, so their sizes and dates stand for them.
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
  return devices_digest_ == digest_of(devices);
}

bool ProbeCache::record(const std::vector<DeviceInfo>& devices,
                        std::set<std::string> libraries) const {
  if (!file_) return false;
  std::error_code error;
  std::erase_if(libraries, [&](const auto& path) { return fs::equivalent(path, library_, error); });
  const std::string text = heading_ + digest_of(devices) + describe(libraries);
  fs::create_directories(file_->parent_path(), error);
  std::string draft = file_->string() + ".XXXXXX";
  const int descriptor = ::mkostemp(draft.data(), O_CLOEXEC);
  if (descriptor < 0) return false;
  const bool written = ::write(descriptor, text.data(), text.size()) == std::ssize(text);
  ::close(descriptor);
  if (written && ::rename(draft.c_str(), file_->c_str()) == 0) return true;
  fs::remove(draft, error);
  return false;
}

}  // namespace tenon
