// tenon-probe: loads and tests one plugin where it can do no harm. The plugin runs in a worker
// process. This one only watches, and alone can write to the host (see probe_process.hpp).

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <span>
#include <string>

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/conformance/known_answers.hpp"
#include "core/support/error.hpp"
#include "loaders/config/config_value.hpp"
#include "loaders/plugins/library.hpp"
#include "loaders/plugins/probe_process.hpp"

namespace tenon {
namespace {

using std::chrono::milliseconds;

/// Enough for a kernel's barriers to matter.
constexpr uint32_t probe_threads = 2;

struct Request {
  milliseconds timeout;
  std::string manifest;
  BackendOptions options;
};

/// What the worker leaves in shared memory. Unlike a pipe, a plugin cannot close or write to it by
/// mistake.
struct Progress {
  enum class State { working, passed, refused };

  State state = State::working;
  std::array<char, 2048> text{};  ///< What it is doing, or why the plugin is refused.

  void set(State now, std::string_view words) {
    text.fill('\0');
    words.copy(text.data(), text.size());
    state = now;
  }
  void begin(std::string_view activity) { set(State::working, activity); }
  std::string_view words() const { return {text.data(), strnlen(text.data(), text.size())}; }
};

std::optional<Request> read_request(std::span<char*> arguments) {
  if (arguments.size() < 3 || arguments.size() % 2 == 0) return std::nullopt;
  const std::optional<uint32_t> timeout = parse_index(arguments[1]);
  if (arguments[0] != probe_protocol::version || !timeout) return std::nullopt;
  Request request{milliseconds(*timeout), arguments[2]};
  for (size_t i = 3; i < arguments.size(); i += 2) request.options[arguments[i]] = arguments[i + 1];
  return request;
}

void test_plugin(const Request& request, Progress& progress) {
  const tenon_backend& table = load_library(read_manifest(request.manifest));
  progress.begin("while starting");
  const auto backend = std::make_shared<Backend>(table, std::make_shared<ThreadPool>(probe_threads),
                                                 Log(), request.options);
  for (uint32_t index = 0; index < backend->devices().size(); ++index) {
    progress.begin(fmt::format("in the known-answer tests on device {}", index));
    run_known_answer_tests({backend, index});
  }
  progress.begin("while shutting down");
}

[[noreturn]] void work(const Request& request, Progress& progress) {
  ::setpgid(0, 0);
  const int nowhere = ::open("/dev/null", O_WRONLY | O_CLOEXEC);
  if (nowhere < 0 || ::dup2(nowhere, STDOUT_FILENO) < 0) ::close(STDOUT_FILENO);

  // A crash is to end as its signal, even under a sanitizer, and to leave no core file.
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) std::signal(signal, SIG_DFL);
  const rlimit no_core{};
  ::setrlimit(RLIMIT_CORE, &no_core);

  try {
    test_plugin(request, progress);
  } catch (...) {
    progress.set(Progress::State::refused, current_error().what());
    std::_Exit(0);
  }
  progress.state = Progress::State::passed;
  std::exit(0);  // The library's destructors are on trial too.
}

/// The worker's status, unless the time runs out or the host goes away first.
std::optional<int> wait_for(pid_t worker, milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (true) {
    int status = 0;
    if (::waitpid(worker, &status, WNOHANG) == worker) return status;
    pollfd host{.fd = STDOUT_FILENO};
    if (std::chrono::steady_clock::now() > deadline || ::poll(&host, 1, 2) > 0) return std::nullopt;
  }
}

/// Why the plugin is refused, if it is.
std::optional<std::string> probe(const Request& request) {
  void* shared =
      ::mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return fmt::format("it cannot be probed: {}", std::strerror(errno));
  Progress& progress = *new (shared) Progress;
  progress.begin("while its library was loading");

  const pid_t worker = ::fork();
  if (worker < 0) return fmt::format("it cannot be probed: {}", std::strerror(errno));
  if (worker == 0) work(request, progress);
  ::setpgid(worker, worker);

  const std::optional<int> status = wait_for(worker, request.timeout);
  if (!status) {
    ::kill(-worker, SIGKILL);
    wait_for(worker, std::chrono::seconds(1));  // A process stuck in a driver may never die.
    return fmt::format("it hung {}: the probe timed out after {:g} s (plugins.probe_timeout)",
                       progress.words(), static_cast<double>(request.timeout.count()) / 1000);
  }
  if (progress.state == Progress::State::refused) return std::string(progress.words());
  if (WIFSIGNALED(*status)) {
    return fmt::format("it crashed {}: {} (signal {})", progress.words(),
                       strsignal(WTERMSIG(*status)), WTERMSIG(*status));
  }
  if (progress.state == Progress::State::passed) return std::nullopt;
  return fmt::format("it exited with status {} {}", WEXITSTATUS(*status), progress.words());
}

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) {
  using namespace tenon;
  const std::optional<Request> request = read_request({argv + 1, argv + argc});
  if (!request) {
    std::fputs("Tenon starts this program itself. To test a plugin, run `tenon plugin check`.\n",
               stderr);
    return 2;
  }
  const std::optional<std::string> refusal = probe(*request);
  std::string line =
      refusal ? std::string(probe_protocol::refusal) + *refusal : std::string(probe_protocol::pass);
  std::ranges::replace(line, '\n', ' ');
  std::puts(line.c_str());
  return refusal ? 1 : 0;
}
