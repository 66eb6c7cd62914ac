#include <csignal>

#include <fcntl.h>
#include <unistd.h>

#include <tenon/tenon.hpp>

#include "core/support/error.hpp"
#include "host/cli/arguments.hpp"
#include "host/cli/console.hpp"
#include "host/cli/interrupt.hpp"
#include "host/cli/streams.hpp"

namespace tenon::cli {
namespace {

constexpr int exit_failure = 1;
constexpr int exit_bad_usage = 2;

/// If a standard stream was closed, the next file to be opened would take its place. Writes to the
/// stand-in fail, as they should.
void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

int report(Console& console, const char* message, bool is_bad_usage) {
  // After Ctrl-C, an error is only the way that the work stopped.
  if (!interrupted()) console.write(LogLevel::error, message);
  return is_bad_usage ? exit_bad_usage : exit_failure;
}

int run_command_line(int argc, char** argv) {
  Console console;
  try {
    const Invocation invocation = parse_arguments(argc, argv);
    console.set_verbosity(invocation.verbosity);
    invocation.command(console);
    return 0;
  } catch (const OutputClosed&) {
    return 128 + SIGPIPE;
  } catch (const api::Error& error) {
    return report(console, error.what(), error.kind() == TENON_ERROR_INVALID_ARGUMENT);
  } catch (...) {
    const Error error = current_error();
    return report(console, error.what(), error.kind() == ErrorKind::invalid_argument);
  }
}

}  // namespace
}  // namespace tenon::cli

int main(int argc, char** argv) {
  using namespace tenon::cli;
  reserve_standard_streams();
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);  // Writes fail instead.
  catch_interrupts();
  const int status = run_command_line(argc, argv);
  if (interrupted()) exit_as_interrupted();
  return status;
}
