#include <csignal>
#include <tuple>

#include <poll.h>
#include <unistd.h>

#include "core/support/error.hpp"
#include "core/support/thread.hpp"
#include "host/cli/commands.hpp"
#include "host/cli/interrupt.hpp"
#include "host/cli/library.hpp"
#include "host/cli/streams.hpp"
#include "host/cli/supervisor.hpp"
#include "host/server/server.hpp"

namespace tenon::cli {
namespace {

/// Fails as loading a model would. It runs in a child, since a plugin is never unloaded and may be
/// upgraded before the server needs it.
void check_backends(const api::RuntimeOptions& options) {
  constexpr std::chrono::hours limit{1};  // Each probe has a deadline of its own.
  // With no log, since the server gives any warnings in its own format.
  const auto choose = [&](const Reporter&) { api::Runtime(options).start_backends(); };
  if (const auto accident = supervise(choose, limit, [](std::string_view) {})) {
    fail(ErrorKind::backend, "a plugin {} while the backends were starting", accident->what);
  }
}

/// Runs on the server's event loop. A supervisor keeps its pipe across restarts, so that may be
/// full already, and the line is then left to a thread that can wait.
void announce(const std::string& url) {
  const std::string line = fmt::format("listening on {}\n", url);
  pollfd output{.fd = STDOUT_FILENO, .events = POLLOUT};
  if (poll(&output, 1, 0) != 0) return print(line);
  start_background_thread([line] { std::ignore = write_all(STDOUT_FILENO, line); }).detach();
}

}  // namespace

void serve(const ServeOptions& options, Console& console) {
  server::ServerOptions given = server::read_options(runtime_options(options.flags, console));
  given.on_ready = announce;
  if (!options.models.empty()) given.settings.models.clear();
  for (const std::string& model : options.models) {
    given.settings.models.push_back(NamedModel::parse(model, "MODEL"));
  }

  // With no model to load first, nothing else would try the backends until a request came.
  if (given.settings.models.empty() && !given.settings.models_dir.empty()) {
    check_backends(given.runtime);
  }

  stop_catching_interrupts();
  if (server::serve(given) == SIGINT) exit_as_interrupted();
}

}  // namespace tenon::cli
