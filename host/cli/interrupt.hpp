#pragma once

#include <chrono>
#include <optional>

namespace tenon::cli {

/// From now on Ctrl-C only raises a flag, so that work can stop cleanly. If the flag is still up at
/// the next one, the program ends at once.
void catch_interrupts();

/// For a command that must remove a partial file: SIGTERM and SIGHUP act as Ctrl-C does.
void catch_termination();

/// For work that is safe to end at any moment: Ctrl-C ends the program at once.
void stop_catching_interrupts();

bool interrupted();
void clear_interrupt();
void throw_if_interrupted();

/// Dies of the signal that came, which is how a shell learns that its script should stop too.
[[noreturn]] void exit_as_interrupted();

/// False if the time ran out or Ctrl-C came first.
bool wait_for_input(int descriptor, std::optional<std::chrono::milliseconds> timeout = {});

}  // namespace tenon::cli
