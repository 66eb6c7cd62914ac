#include <algorithm>
#include <chrono>

#include <fcntl.h>
#include <unistd.h>

#include "core/support/error.hpp"
#include "host/cli/chat.hpp"
#include "host/cli/commands.hpp"
#include "host/cli/conversation.hpp"
#include "host/cli/interrupt.hpp"
#include "host/cli/user_text.hpp"

namespace tenon::cli {
namespace {

/// Without the line end that `echo` and editors add, so that it equals the same PROMPT.
std::string read_piped_text(const Log& log) {
  if (isatty(STDIN_FILENO) != 1 && !wait_for_input(STDIN_FILENO, std::chrono::seconds(1))) {
    throw_if_interrupted();
    log.warn("waiting for the standard input; if none is to come, add </dev/null to the command");
  }
  std::string text = read_user_text("-");
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

bool is_input(const std::string& path) {
  return path == "-" || path == "/dev/stdin" || path == "/dev/fd/0";
}

bool has_piped_media(const RunOptions& options) {
  return std::ranges::any_of(options.media, is_input, &MediaPath::path);
}

/// False for a terminal, for an input that is closed, or write-only as `nohup` leaves it, and for
/// one that a flag names as its file.
bool has_piped_text(const RunOptions& options) {
  const int mode = fcntl(STDIN_FILENO, F_GETFL);
  return mode >= 0 && (mode & O_ACCMODE) != O_WRONLY && isatty(STDIN_FILENO) != 1 &&
         !is_input(options.json_schema) && !has_piped_media(options);
}

/// The piped text comes first, since models answer best when the question follows the document.
std::string read_message(const RunOptions& options, const Log& log) {
  if (options.prompt.value_or("-") == "-" && has_piped_media(options)) {
    fail(ErrorKind::invalid_argument, "the standard input is taken by a file, so give a PROMPT");
  }
  if (options.prompt && options.prompt != "-") {
    const std::string piped = has_piped_text(options) ? read_piped_text(log) : "";
    return piped + (piped.empty() || options.prompt->empty() ? "" : "\n\n") + *options.prompt;
  }
  std::string text = read_piped_text(log);
  if (text.empty()) {
    fail(ErrorKind::invalid_argument,
         "there is no prompt: the standard input is empty. Give a PROMPT, or chat on a terminal");
  }
  return text;
}

}  // namespace

void run(const RunOptions& options, Console& console) {
  if (!options.prompt && isatty(STDIN_FILENO) == 1) {
    Conversation conversation(options, console);
    return chat(conversation, console);
  }
  const std::string message = read_message(options, console.log());
  const Conversation conversation(options, console);
  if (options.raw) return conversation.continue_text(message);
  conversation.reply(conversation.prompt_for(message));
}

}  // namespace tenon::cli
