// hub_driver MODEL [CANCEL_AT_BYTE]
//
// Prints the resolved path on stdout; and the log, the progress and any error on stderr. Settings
// come from the environment, but retries are quick, and a megabyte counts as too large for HTTP.

#include <limits>
#include <string>

#include "core/support/error.hpp"
#include "loaders/hub/resolve_model.hpp"

int main(int argc, char** argv) {
  using namespace tenon;
  if (argc < 2) return 2;
  try {
    HubSettings settings = HubSettings::from_environment();
    settings.first_retry_pause = std::chrono::milliseconds(1);
    settings.max_http_bytes = 1'000'000;
    const uint64_t cancel_at =
        argc > 2 ? std::stoull(argv[2]) : std::numeric_limits<uint64_t>::max();
    const auto progress = [&](std::string_view file, uint64_t done, uint64_t total) {
      if (!file.empty()) fmt::print(stderr, "progress: {} {} {}\n", file, done, total);
      return done < cancel_at;
    };
    const Log log([](LogLevel, std::string_view text) { fmt::print(stderr, "log: {}\n", text); });
    fmt::print("{}\n", resolve_model(argv[1], settings, progress, log).string());
    return 0;
  } catch (const Error& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return error.kind() == ErrorKind::cancelled ? 3 : 1;
  }
}
