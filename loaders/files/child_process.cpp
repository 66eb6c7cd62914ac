#include "loaders/files/child_process.hpp"

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loaders/files/environment.hpp"

namespace tenon {
namespace {

/// Returns an error number.
int spawn(pid_t& child, std::vector<std::string> arguments, int output,
          ChildProcess::Streams streams) {
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  for (const auto& [own, given] :
       {std::pair(STDIN_FILENO, streams.input), std::pair(STDERR_FILENO, streams.errors)}) {
    given >= 0 ? posix_spawn_file_actions_adddup2(&files, given, own)
               : posix_spawn_file_actions_addopen(&files, own, "/dev/null", O_RDWR, 0);
  }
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
      posix_spawnp(&child, argv.front(), &files, &attributes, argv.data(), environment());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

}  // namespace

ChildProcess::ChildProcess(std::vector<std::string> arguments, Streams streams) {
  std::array<int, 2> ends{};
  if (!open_pipe(ends)) throw std::system_error(errno, std::generic_category());
  output_.reset(ends[0]);
  const Descriptor theirs(ends[1]);
  if (const int error = spawn(child_, std::move(arguments), ends[1], streams); error != 0) {
    throw std::system_error(error, std::generic_category());
  }
}

ChildProcess::~ChildProcess() {
  // Once it has finished, the application may have reaped it, and its pid may be reused.
  if (!is_finished_) ::kill(child_, SIGKILL);
  output_.reset();
  while (::waitpid(child_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::optional<size_t> ChildProcess::read(std::span<char> out, Clock::time_point deadline) {
  while (true) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left.count() <= 0) return std::nullopt;
    pollfd wanted{.fd = output_.get(), .events = POLLIN};
    if (::poll(&wanted, 1, static_cast<int>(left.count())) <= 0) continue;
    const ssize_t count = ::read(output_.get(), out.data(), out.size());
    is_finished_ |= count == 0;
    if (count >= 0) return count;
  }
}

}  // namespace tenon
