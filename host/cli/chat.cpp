#include "host/cli/chat.hpp"

#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include <unistd.h>

#include "host/cli/interrupt.hpp"
#include "host/cli/streams.hpp"

namespace tenon::cli {
namespace {

/// Linux's terminals drop whatever is typed on one line after this many bytes.
constexpr size_t terminal_line_bytes = 4095;

/// The standard output gets the replies alone, so that it can be redirected.
void show(std::string_view text) { std::ignore = write_all(STDERR_FILENO, text); }

/// Nothing at the end of the input, or after Ctrl-C.
std::optional<std::string> read_line(std::string_view prompt) {
  show(prompt);
  std::string line;
  while (!line.ends_with('\n')) {
    if (!wait_for_input(STDIN_FILENO) || !read_some(STDIN_FILENO, "the terminal", line)) {
      show("\n");
      return std::nullopt;
    }
  }
  line.pop_back();
  return line;
}

/// A line that ends with a backslash goes on in the next. Empty if the terminal lost part of one.
std::optional<std::string> read_message(Console& console) {
  std::string message;
  for (std::string_view prompt = "> ";; prompt = ". ") {
    const std::optional<std::string> line = read_line(prompt);
    if (!line) return std::nullopt;
    if (line->size() == terminal_line_bytes) {
      console.log().write(LogLevel::error,
                          "the terminal cut that line at {} bytes, so the message was not sent; "
                          "pipe long text in, or break it with \\ at the end of each line",
                          line->size());
      return "";
    }
    message += *line;
    if (!line->ends_with('\\')) return message;
    message.back() = '\n';
  }
}

void answer(Conversation& conversation, std::string message, Console& console) {
  const api::Prompt prompt = conversation.prompt_for(message);
  if (!conversation.leaves_room_for_a_reply(prompt)) {
    console.log().write(LogLevel::error,
                        "with that message the chat has {} tokens, but the context holds {}, reply "
                        "included. The message was not sent, and the chat is as it was: send a "
                        "shorter one, or /clear",
                        prompt.ids().size(), conversation.context());
    return;
  }
  // A reply that was stopped is remembered as far as the user saw it.
  std::string reply = conversation.reply(prompt);
  if (!reply.empty()) conversation.remember(std::move(message), std::move(reply));
  show("\n");
}

}  // namespace

void chat(Conversation& conversation, Console& console) {
  if (console.verbosity() != Verbosity::quiet) {
    show("Ctrl-C stops a reply, /clear starts over, Ctrl-D leaves. End a line with \\ for more.\n");
  }
  while (true) {
    clear_interrupt();
    std::optional<std::string> message = read_message(console);
    if (interrupted()) {
      show("Press Ctrl-D to leave.\n");
    } else if (!message || *message == "/exit") {
      return;
    } else if (*message == "/clear") {
      conversation.forget();
    } else if (!message->empty()) {
      answer(conversation, std::move(*message), console);
    }
  }
}

}  // namespace tenon::cli
