#include <fmt/format.h>

#include "core/support/error.hpp"
#include "host/cli/commands.hpp"
#include "host/cli/library.hpp"
#include "host/cli/streams.hpp"
#include "loaders/files/file.hpp"

namespace tenon::cli {
namespace {

/// This command takes exact bytes, so it says when every other one would read them differently.
void warn_unless_plain_text(const std::string& bytes, std::string_view name, const Log& log) {
  try {
    if (decode_text(bytes, name) == bytes) return;
    log.warn("{} begins with a byte order mark. Its bytes are tokenized as they are", name);
  } catch (const Error& error) {
    log.warn("{}. Its bytes are tokenized as they are", error.what());
  }
}

}  // namespace

void tokenize(const TokenizeOptions& options, Console& console) {
  const std::string text = read_input(options.file);
  warn_unless_plain_text(text, input_name(options.file), console.log());
  const api::Runtime runtime = start_runtime(options.model, console);
  const api::Tokenizer tokenizer = load_tokenizer(runtime, options.model.name, console);
  print(fmt::format("[{}]\n", fmt::join(tokenizer.tokenize(text, !options.no_special), ", ")));
}

}  // namespace tenon::cli
