#include "loaders/plugins/probe_process.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <string>
#include <system_error>
#include <vector>

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/support/descriptor.hpp"
#include "core/support/error.hpp"
#include "core/support/parse_number.hpp"
#include "loaders/config/config_value.hpp"
#include "loaders/plugins/environment.hpp"

namespace tenon {
namespace {

using Clock = std::chrono::steady_clock;

/// The probe program enforces the timeout. If it is silent this much longer, it has hung itself.
constexpr std::chrono::seconds grace{5};
constexpr size_t max_report_bytes = 1 << 20;
constexpr std::array<std::string_view, 3> kind_names{"fault", "timeout", "transient"};
constexpr std::string_view full_pass = "pass";
constexpr std::string_view partial_pass = "pass, short of memory";
constexpr char record_separator = '\x1e';

/// Starts a program that shares nothing with the application but its environment: no descriptor
/// but `output`, no signal settings, and no Ctrl-C. Returns an error number.
int spawn(pid_t& child, std::vector<std::string> arguments, int output) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
#ifdef __APPLE__
  constexpr int close_others = POSIX_SPAWN_CLOEXEC_DEFAULT;
#else
  constexpr int close_others = 0;
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
#endif

  sigset_t none;
  sigset_t all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                            POSIX_SPAWN_SETPGROUP | close_others);

  const int error =
      posix_spawn(&child, argv.front(), &files, &attributes, argv.data(), environment());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

/// A running probe program.
class Process {
 public:
  explicit Process(const std::vector<std::string>& arguments) {
    std::array<int, 2> ends{};
    if (!open_pipe(ends)) fail_to_start(arguments.front(), errno);
    const int error = spawn(child_, arguments, ends[1]);
    output_ = ends[0];
    ::close(ends[1]);
    if (error != 0) {
      ::close(output_);
      fail_to_start(arguments.front(), error);
    }
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  ~Process() {
    // Once it has finished, the application may have reaped it, and its pid may be reused.
    if (!finished_) ::kill(child_, SIGKILL);
    ::close(output_);
    while (::waitpid(child_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  /// The line that it writes, without its end; "" if it ends or is silent for too long first.
  std::string read_line(Clock::duration patience) {
    std::string text;
    Clock::time_point deadline = Clock::now() + patience;
    while (!finished_ && text.size() < max_report_bytes) {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
      if (left.count() <= 0) break;
      pollfd wanted{.fd = output_, .events = POLLIN};
      if (::poll(&wanted, 1, static_cast<int>(left.count())) <= 0) continue;
      std::array<char, 1024> piece{};
      const ssize_t count = ::read(output_, piece.data(), piece.size());
      if (count > 0) {
        text.append(piece.data(), count);
        deadline = Clock::now() + patience;
      }
      finished_ = count == 0 || text.ends_with('\n');
    }
    text.erase(0, text.find_first_not_of(probe_protocol::heartbeat));
    return text.ends_with('\n') ? text.substr(0, text.size() - 1) : "";
  }

 private:
  [[noreturn]] static void fail_to_start(std::string_view program, int error) {
    fail(ErrorKind::io,
         "it cannot be probed, as {} does not start: {}; install Tenon again or, if this program "
         "may not start others, set TENON_PLUGIN_PROBE=in-process",
         program, std::generic_category().message(error));
  }

  pid_t child_ = 0;
  int output_ = -1;
  bool finished_ = false;
};

}  // namespace

std::string probe_protocol::write(const ProbeRefusal& refusal) {
  std::string line(kind_names.at(static_cast<size_t>(refusal.kind)));
  const auto add_field = [&](std::string_view field) {
    line += '\t';
    for (const char c : field) line += c == '\t' || c == '\n' || c == record_separator ? ' ' : c;
  };
  add_field(refusal.reason);
  for (const std::string& library : refusal.libraries) add_field(library);
  return line;
}

std::string probe_protocol::write(const ProbeVerdict& verdict) {
  if (verdict.refusal) return write(*verdict.refusal);
  std::string line(verdict.ran_all ? full_pass : partial_pass);
  for (const auto& [index, refusal] : verdict.refused_devices) {
    line += fmt::format("{}{}\t{}", record_separator, index, write(refusal));
  }
  return line;
}

std::optional<ProbeRefusal> probe_protocol::read_refusal(std::string_view line) {
  const std::vector<std::string_view> fields = split(line, '\t');
  if (fields.size() < 2) return std::nullopt;
  const auto* kind = std::ranges::find(kind_names, fields[0]);
  if (kind == kind_names.end()) return std::nullopt;
  ProbeRefusal refusal{static_cast<ProbeRefusal::Kind>(kind - kind_names.begin()),
                       std::string(fields[1])};
  for (size_t i = 2; i < fields.size(); ++i) refusal.libraries.emplace(fields[i]);
  return refusal;
}

std::optional<ProbeVerdict> probe_protocol::read_verdict(std::string_view line) {
  if (auto refusal = read_refusal(line)) return ProbeVerdict{std::move(refusal)};
  const std::vector<std::string_view> records = split(line, record_separator);
  if (records[0] != full_pass && records[0] != partial_pass) return std::nullopt;
  ProbeVerdict verdict{.ran_all = records[0] == full_pass};
  for (size_t i = 1; i < records.size(); ++i) {
    const size_t tab = records[i].find('\t');
    const std::optional<uint32_t> index = parse_number<uint32_t>(records[i].substr(0, tab));
    std::optional<ProbeRefusal> refusal = read_refusal(records[i].substr(tab + 1));
    if (!index || !refusal) return std::nullopt;
    verdict.refused_devices[*index] = std::move(*refusal);
  }
  return verdict;
}

ProbeVerdict run_probe_process(const std::filesystem::path& program, const Manifest& manifest,
                               const BackendOptions& options, std::chrono::milliseconds timeout,
                               const DeviceSet& devices) {
  std::vector<std::string> arguments{program, std::string(probe_protocol::version),
                                     std::to_string(timeout.count()), manifest.path,
                                     write_device_set(devices)};
  for (const auto& [key, value] : options) arguments.insert(arguments.end(), {key, value});

  const std::string report = Process(arguments).read_line(timeout + grace);
  if (auto verdict = probe_protocol::read_verdict(report)) return std::move(*verdict);
  fail(ErrorKind::backend,
       "it cannot be probed, as {} gave no answer; if Tenon was upgraded since this program "
       "started, restart it",
       program.string());
}

}  // namespace tenon
