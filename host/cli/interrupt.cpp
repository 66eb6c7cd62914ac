#include "host/cli/interrupt.hpp"

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include <poll.h>

#include "core/support/error.hpp"

namespace tenon::cli {
namespace {

std::atomic<bool> was_interrupted{false};
std::atomic<int> last_signal{SIGINT};

void raise_default() {
  std::signal(last_signal, SIG_DFL);
  std::raise(last_signal);
}

void on_interrupt(int signal) {
  last_signal = signal;
  if (was_interrupted.exchange(true)) raise_default();
}

void catch_signal(int signal) {
  struct sigaction action = {};
  action.sa_handler = on_interrupt;
  action.sa_flags = SA_RESTART;
  sigaction(signal, &action, nullptr);
}

}  // namespace

void catch_interrupts() { catch_signal(SIGINT); }

void catch_termination() {
  for (const int signal : {SIGTERM, SIGHUP}) {
    // nohup has made the program ignore a signal, and that stays so.
    struct sigaction old = {};
    sigaction(signal, nullptr, &old);
    if (old.sa_handler != SIG_IGN) catch_signal(signal);
  }
}

void stop_catching_interrupts() {
  std::signal(SIGINT, SIG_DFL);
  throw_if_interrupted();
}

bool interrupted() { return was_interrupted; }

void clear_interrupt() { was_interrupted = false; }

void throw_if_interrupted() {
  if (interrupted()) fail(ErrorKind::cancelled, "interrupted");
}

void exit_as_interrupted() {
  raise_default();
  std::_Exit(128 + last_signal);
}

bool wait_for_input(int descriptor, std::optional<std::chrono::milliseconds> timeout) {
  // A signal that lands just before poll() does not wake it, so it sleeps only briefly.
  constexpr int nap_ms = 100;
  const auto start = std::chrono::steady_clock::now();
  while (!interrupted()) {
    pollfd request{.fd = descriptor, .events = POLLIN};
    const int ready = poll(&request, 1, nap_ms);
    if (ready > 0 || (ready < 0 && errno != EINTR)) return true;  // read() reports any error.
    if (timeout && std::chrono::steady_clock::now() - start >= *timeout) break;
  }
  return false;
}

}  // namespace tenon::cli
