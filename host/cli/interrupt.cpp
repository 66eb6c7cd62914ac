#include "host/cli/interrupt.hpp"

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include <poll.h>

#include "core/support/error.hpp"

namespace tenon::cli {
namespace {

std::atomic<bool> flag{false};

void raise_default() {
  std::signal(SIGINT, SIG_DFL);
  std::raise(SIGINT);
}

void on_interrupt(int /*signal*/) {
  if (flag.exchange(true)) raise_default();
}

}  // namespace

void catch_interrupts() {
  struct sigaction action = {};
  action.sa_handler = on_interrupt;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
}

void stop_catching_interrupts() {
  std::signal(SIGINT, SIG_DFL);
  throw_if_interrupted();
}

bool interrupted() { return flag; }

void clear_interrupt() { flag = false; }

void throw_if_interrupted() {
  if (interrupted()) fail(ErrorKind::cancelled, "interrupted");
}

void exit_as_interrupted() {
  raise_default();
  std::_Exit(128 + SIGINT);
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
