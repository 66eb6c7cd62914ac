// tenon-probe: loads and tests one plugin where it can do no harm. The plugin runs in a worker
// process. This one only watches, and alone can write to the host (see probe_process.hpp).
// When a device fails, a new worker goes on with the next, so even a crash refuses only that one.

#include <algorithm>
#include <array>
#include <atomic>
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

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "core/conformance/known_answers.hpp"
#include "core/support/parse_number.hpp"
#include "host/probe/mappings.hpp"
#include "loaders/plugins/library.hpp"
#include "loaders/plugins/probe_process.hpp"

namespace tenon {
namespace {

using std::chrono::milliseconds;
using Kind = ProbeRefusal::Kind;

constexpr std::array crash_signals{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};

/// The fewest threads that exercise a kernel's barriers.
constexpr uint32_t probe_threads = 2;

struct ProbeArguments {
  milliseconds timeout;
  std::string manifest;
  DeviceSet devices;  ///< Empty for all.
  BackendOptions options;
};

/// What the worker leaves in shared memory. Unlike a pipe, a plugin cannot close or write to it by
/// mistake.
struct Progress {
  enum class State { working, passed, refused };

  State state = State::working;
  std::array<char, 2048> text{};     ///< What it is doing, or why the plugin is refused.
  Kind kind = Kind::transient;       ///< Of a refusal.
  std::atomic<uint32_t> stages = 0;  ///< Begun so far. Each test is one.
  std::optional<uint32_t> device;    ///< The one under test.
  uint32_t device_count = 0;
  bool ran_all = true;
  Mappings mappings;

  void set(State now, std::string_view words) {
    text.fill('\0');
    words.copy(text.data(), text.size());
    state = now;
  }
  void begin(std::string_view activity) {
    set(State::working, activity);
    ++stages;
  }
  std::string_view words() const { return {text.data(), strnlen(text.data(), text.size())}; }
};

std::optional<ProbeArguments> read_request(std::span<char*> arguments) {
  if (arguments.size() < 4 || arguments.size() % 2 != 0) return std::nullopt;
  const auto timeout = parse_number<uint32_t>(arguments[1]);
  const std::optional<DeviceSet> devices = read_device_set(arguments[3]);
  if (arguments[0] != probe_protocol::version || !timeout || !devices) return std::nullopt;
  ProbeArguments request{milliseconds(*timeout), arguments[2], *devices};
  for (size_t i = 4; i < arguments.size(); i += 2) request.options[arguments[i]] = arguments[i + 1];
  return request;
}

void test_plugin(const ProbeArguments& request, uint32_t first_device, Progress& progress) {
  const tenon_backend& table = load_library(read_manifest(request.manifest));
  progress.begin("while starting");
  const auto backend = std::make_shared<Backend>(table, std::make_shared<ThreadPool>(probe_threads),
                                                 Log(), request.options);
  progress.device_count = backend->devices().size();
  DeviceTester tester(backend);
  for (uint32_t device = first_device; device < progress.device_count; ++device) {
    if (!request.devices.empty() && !request.devices.contains(device)) continue;
    progress.device = device;
    progress.ran_all &= tester.test(device, [&] {
      progress.begin(fmt::format("in the known-answer tests on device {}", device));
    });
  }
  progress.device.reset();
  progress.begin("while shutting down");
}

/// Where the worker's signal handler saves its memory map.
Mappings* crash_mappings = nullptr;

void note_libraries_and_crash(int signal) {
  crash_mappings->copy_own();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

bool is_memory_capped() {
  return std::ranges::any_of(std::array{RLIMIT_AS, RLIMIT_DATA}, [](auto resource) {
    rlimit limit{};
    return ::getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  });
}

/// Each test frees megabytes that the next one needs again. If malloc returns them to the kernel,
/// page faults take a third of the probe's time.
void keep_freed_memory() {
#ifdef __GLIBC__
  ::mallopt(M_MMAP_THRESHOLD, 32 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 256 << 20);
#endif
}

[[noreturn]] void work(const ProbeArguments& request, uint32_t first_device, Progress& progress) {
  ::setpgid(0, 0);
  std::signal(SIGPIPE, SIG_DFL);
  const int nowhere = ::open("/dev/null", O_WRONLY | O_CLOEXEC);
  if (nowhere < 0 || ::dup2(nowhere, STDOUT_FILENO) < 0) ::close(STDOUT_FILENO);

  // A crash is to end as its signal, even under a sanitizer, and to leave no core file.
  crash_mappings = &progress.mappings;
  for (const int signal : crash_signals) std::signal(signal, note_libraries_and_crash);
  const rlimit no_core{};
  ::setrlimit(RLIMIT_CORE, &no_core);

  if (!is_memory_capped()) keep_freed_memory();
  try {
    test_plugin(request, first_device, progress);
  } catch (const Error& error) {
    progress.kind = refusal_kind(error);
    progress.mappings.copy_own();
    progress.set(Progress::State::refused, error.what());
    std::_Exit(0);
  } catch (...) {
    progress.set(Progress::State::refused, current_error().what());
    std::_Exit(0);
  }
  progress.state = Progress::State::passed;
  std::exit(0);  // Runs the library's static destructors, which may crash too.
}

/// The worker's status, unless one stage outlasts `timeout` or the host goes away first. A plugin
/// that is only slow, or a machine that is busy, is no hang.
std::optional<int> wait_for(pid_t worker, const Progress& progress, milliseconds timeout) {
  auto deadline = std::chrono::steady_clock::now() + timeout;
  uint32_t stages = 0;
  while (true) {
    if (const uint32_t now = progress.stages; now != stages) {
      stages = now;
      deadline = std::chrono::steady_clock::now() + timeout;
      if (::write(STDOUT_FILENO, &probe_protocol::heartbeat, 1) < 0) return std::nullopt;
    }
    int status = 0;
    if (::waitpid(worker, &status, WNOHANG) == worker) return status;
    pollfd host{.fd = STDOUT_FILENO};
    if (std::chrono::steady_clock::now() > deadline || ::poll(&host, 1, 2) > 0) return std::nullopt;
  }
}

/// `status` is that of a worker that has ended.
std::optional<ProbeRefusal> judge(int status, const Progress& progress) {
  if (progress.state == Progress::State::refused) {
    return ProbeRefusal{progress.kind, std::string(progress.words())};
  }
  if (WIFSIGNALED(status)) {
    // Any other signal came from outside, as SIGKILL does when the system is out of memory.
    // Under a cap on memory, a crash may be only an allocation that failed.
    const int signal = WTERMSIG(status);
    const bool is_own = std::ranges::count(crash_signals, signal) > 0 && !is_memory_capped();
    return ProbeRefusal{
        is_own ? Kind::fault : Kind::transient,
        fmt::format("it crashed {}: {} (signal {})", progress.words(), strsignal(signal), signal)};
  }
  if (progress.state == Progress::State::passed) return std::nullopt;
  // Libraries such as BLAS and MPI exit when they lack memory or a device.
  return ProbeRefusal{Kind::transient, fmt::format("it exited with status {} {}",
                                                   WEXITSTATUS(status), progress.words())};
}

struct WorkerResult {
  std::optional<ProbeRefusal> refusal;
  std::optional<uint32_t> device;  ///< The one that is refused, unless the whole plugin is.
  uint32_t device_count = 0;
  bool ran_all = true;
};

/// Tests the devices from `first_device` on, until one fails.
WorkerResult run_worker(const ProbeArguments& request, uint32_t first_device) {
  const auto cannot_probe = [] {
    return WorkerResult{ProbeRefusal{Kind::transient,
                                     fmt::format("it cannot be probed: {}", std::strerror(errno))}};
  };
  void* shared =
      ::mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return cannot_probe();
  Progress& progress = *new (shared) Progress;
  progress.begin("while its library was loading");
  progress.mappings.copy_own();
  const std::set<std::string> own_libraries = progress.mappings.libraries();

  const pid_t worker = ::fork();
  if (worker < 0) return cannot_probe();
  if (worker == 0) work(request, first_device, progress);
  std::signal(SIGPIPE, SIG_IGN);  // If the host has gone, the worker must still be killed.
  ::setpgid(worker, worker);

  std::optional<ProbeRefusal> refusal;
  if (const std::optional<int> status = wait_for(worker, progress, request.timeout)) {
    refusal = judge(*status, progress);
  } else {
    progress.mappings.copy_from(worker);
    ::kill(-worker, SIGKILL);
    wait_for(worker, progress,
             std::chrono::seconds(1));  // A process stuck in a driver may never die.
    refusal = {Kind::timeout,
               fmt::format("it hung {}: the probe timed out after {:g} s (plugins.probe_timeout)",
                           progress.words(), static_cast<double>(request.timeout.count()) / 1000)};
  }
  if (!refusal) return {.ran_all = progress.ran_all};
  for (const std::string& library : progress.mappings.libraries()) {
    if (!own_libraries.contains(library)) refusal->libraries.insert(library);
  }
  return {std::move(refusal), progress.device, progress.device_count, progress.ran_all};
}

ProbeVerdict probe(const ProbeArguments& request) {
  ProbeVerdict verdict;
  for (uint32_t first_device = 0;;) {
    const WorkerResult result = run_worker(request, first_device);
    verdict.ran_all &= result.ran_all;
    if (!result.refusal) return verdict;
    if (!result.device) return {result.refusal};
    verdict.refused_devices[*result.device] = *result.refusal;
    verdict.refuse_if_no_device_is_left(result.device_count);
    if (verdict.refusal || verdict.refused_devices.size() == request.devices.size()) return verdict;
    // Even after the last device, since no worker has shown yet that the plugin shuts down.
    first_device = *result.device + 1;
  }
}

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) {
  using namespace tenon;
  const std::optional<ProbeArguments> request = read_request({argv + 1, argv + argc});
  if (!request) {
    std::fputs("Tenon starts this program itself. To test a plugin, run `tenon plugin check`.\n",
               stderr);
    return 2;
  }
  const ProbeVerdict verdict = probe(*request);
  std::puts(probe_protocol::write(verdict).c_str());
  return verdict.refusal ? 1 : 0;
}
