#include <cstdlib>

#include <pwd.h>
#include <unistd.h>

#include "core/support/environment.hpp"
#include "core/support/error.hpp"
#include "core/support/parse_number.hpp"
#include "core/support/text.hpp"
#include "loaders/files/file.hpp"
#include "loaders/hub/resolve_model.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;
using Names = std::initializer_list<const char*>;

/// The first of these variables that is set and not empty.
std::string variable(Names names) {
  for (const char* name : names) {
    if (const auto value = read_variable(name)) return *value;
  }
  return {};
}

fs::path home_folder() {
  if (std::string home = variable({"HOME"}); !home.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::string storage(16384, '\0');
  ::getpwuid_r(::getuid(), &entry, storage.data(), storage.size(), &found);
  return found != nullptr ? found->pw_dir : "";
}

fs::path path_variable(Names names, const fs::path& fallback) {
  const std::string value = variable(names);
  if (value.empty()) return fallback;
  if (value == "~") return home_folder();
  return value.starts_with("~/") ? home_folder() / value.substr(2) : fs::path(value);
}

/// A user without a home has no default folders, rather than ones below the current folder.
fs::path inside(const fs::path& folder, const char* name) {
  return folder.empty() ? folder : folder / name;
}

bool is_on(Names names) {
  const std::string value = upper_case(variable(names));
  return value == "1" || value == "ON" || value == "YES" || value == "TRUE";
}

void find_token(const fs::path& home, HubSettings& settings) {
  settings.token = trim(variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}));
  if (!settings.token.empty()) return;
  const fs::path file = path_variable({"HF_TOKEN_PATH"}, inside(home, "token"));
  if (std::error_code ignored; !fs::is_regular_file(file, ignored)) return;
  try {
    constexpr size_t max_bytes = 1 << 20;
    settings.token = trim(read_text_file(file, max_bytes));
  } catch (const Error& error) {
    // A file that this user may not read, as in a shared HF_HOME, holds someone else's token.
    if (error.kind() == ErrorKind::invalid_file) settings.token_error = error.what();
  }
}

std::chrono::seconds parse_timeout(const std::string& text) {
  const int seconds = parse_number<int>(text).value_or(0);
  if (seconds < 1) {
    fail(ErrorKind::invalid_argument,
         "HF_HUB_DOWNLOAD_TIMEOUT must be a whole number of seconds above 0, not '{}'", text);
  }
  return std::chrono::seconds(seconds);
}

}  // namespace

HubSettings HubSettings::from_environment() {
  HubSettings settings;
  const fs::path caches = path_variable({"XDG_CACHE_HOME"}, inside(home_folder(), ".cache"));
  const fs::path home = path_variable({"HF_HOME"}, inside(caches, "huggingface"));
  settings.cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, inside(home, "hub"));
  settings.ca_bundle = path_variable({"SSL_CERT_FILE", "CURL_CA_BUNDLE"}, {});
  if (const std::string endpoint = variable({"HF_ENDPOINT"}); !endpoint.empty()) {
    settings.endpoint = endpoint;
  }

  settings.withholds_token = is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"});
  if (!settings.withholds_token) find_token(home, settings);
  settings.offline = is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  if (const std::string timeout = variable({"HF_HUB_DOWNLOAD_TIMEOUT"}); !timeout.empty()) {
    settings.stall_timeout = parse_timeout(timeout);
  }
  return settings;
}

}  // namespace tenon
