#include "host/cli/supervisor.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <tuple>
#include <utility>

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/prctl.h>
#endif

#include <tenon/tenon.hpp>

#include "core/support/descriptor.hpp"
#include "core/support/error.hpp"
#include "host/cli/interrupt.hpp"
#include "host/cli/streams.hpp"

namespace tenon::cli {
namespace {

/// A message is one of these, some text, and a NUL. An error's text begins with its kind.
enum class Tag : char { stage = 's', output = 'o', error = 'e', done = 'd' };

void send(int descriptor, Tag tag, std::string_view text = {}) {
  std::ignore = write_all(descriptor, static_cast<char>(tag) + std::string(text) + '\0');
}

/// As current_error(), but an error of libtenon keeps its kind.
Error caught_error() {
  try {
    throw;
  } catch (const api::Error& error) {
    static_assert(static_cast<int>(ErrorKind::internal) + 1 == TENON_ERROR_INTERNAL);
    return {static_cast<ErrorKind>(std::min<int>(error.kind(), TENON_ERROR_INTERNAL) - 1),
            error.what()};
  } catch (...) {
    return current_error();
  }
}

[[noreturn]] void run_child(const std::function<void(const Reporter&)>& work, int descriptor) {
#ifdef __linux__
  prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
  dup2(STDERR_FILENO, STDOUT_FILENO);  // Whatever a plugin prints is no part of the result.
  try {
    work(Reporter(descriptor));
    send(descriptor, Tag::done);
    std::exit(0);  // Not _exit: a library's destructors can crash too.
  } catch (...) {
    const Error error = caught_error();
    const char kind = static_cast<char>('A' + static_cast<int>(error.kind()));
    send(descriptor, Tag::error, kind + std::string(error.what()));
  }
  std::fflush(stdout);
  _exit(0);
}

/// Killed, if it is still running when this goes.
class Child {
 public:
  explicit Child(pid_t id) : id_(id) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (id_ == 0) return;
    kill(id_, SIGKILL);
    waitpid(id_, nullptr, 0);
  }

  /// Waits for it to end, and says how it did, unless that was the end of work that was `done`.
  std::optional<std::string> fate(bool done) {
    int status = 0;
    waitpid(std::exchange(id_, 0), &status, 0);
    if (WIFSIGNALED(status)) return fmt::format("crashed ({})", strsignal(WTERMSIG(status)));
    if (done) return std::nullopt;
    return fmt::format("ended the process (exit status {})", WEXITSTATUS(status));
  }

 private:
  pid_t id_;
};

/// Takes the first whole message out of `received`.
std::optional<std::string> take_message(std::string& received) {
  const size_t end = received.find('\0');
  if (end == std::string::npos) return std::nullopt;
  std::string message = received.substr(0, end);
  received.erase(0, end + 1);
  return message;
}

std::optional<Accident> watch(Child& child, int descriptor, std::chrono::seconds limit,
                              const std::function<void(std::string_view)>& on_stage) {
  std::string stage;
  std::string received;
  bool done = false;
  while (wait_for_input(descriptor, limit)) {
    if (!read_some(descriptor, "the child's report", received)) {
      std::optional<std::string> fate = child.fate(done);
      throw_if_interrupted();
      return fate ? std::optional(Accident{stage, std::move(*fate)}) : std::nullopt;
    }
    while (const std::optional<std::string> message = take_message(received)) {
      const std::string text = message->substr(1);
      switch (static_cast<Tag>(message->front())) {
        case Tag::stage: on_stage(stage = text); break;
        case Tag::output: print(text); break;
        case Tag::error: throw Error(static_cast<ErrorKind>(text.at(0) - 'A'), text.substr(1));
        case Tag::done: done = true;
      }
    }
  }
  throw_if_interrupted();
  if (done) return std::nullopt;  // Something that the plugin started keeps the pipe open.
  return Accident{stage, fmt::format("hung (no answer in {} s; see --timeout)", limit.count())};
}

}  // namespace

void Reporter::stage(std::string_view name) const { send(descriptor_, Tag::stage, name); }

void Reporter::print(std::string_view text) const { send(descriptor_, Tag::output, text); }

std::optional<Accident> supervise(const std::function<void(const Reporter&)>& work,
                                  std::chrono::seconds stage_limit,
                                  const std::function<void(std::string_view)>& on_stage) {
  std::array<int, 2> ends{};
  if (!open_pipe(ends)) fail_to("make", "a pipe");
  const Descriptor reader(ends[0]);
  Descriptor writer(ends[1]);
  const pid_t id = fork();
  if (id < 0) fail_to("start", "a process");
  if (id == 0) run_child(work, writer.get());
  writer.reset();
  Child child(id);
  return watch(child, reader.get(), stage_limit, on_stage);
}

}  // namespace tenon::cli
