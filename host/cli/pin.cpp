#include "core/support/error.hpp"
#include "host/cli/file_tools.hpp"
#include "host/cli/interrupt.hpp"
#include "host/cli/model_tools.hpp"
#include "host/cli/streams.hpp"

namespace tenon::cli {

void pin(const PinOptions& options, Console& console) {
  if (options.out.empty() && options.check.empty())
    fail(ErrorKind::invalid_argument, "give --out to write a pin file, or --check to verify one");
  const api::Runtime runtime = start_file_runtime(options.model, console);
  const api::LoadOptions load{.on_progress = show_progress(console, "hashing")};
  if (!options.check.empty()) {
    api::pin_check(runtime, options.model.name, options.check, load);
    console.end_progress();
    return print(fmt::format("{} is as {} pins it\n", options.model.name, options.check));
  }
  catch_termination();
  api::pin_write(runtime, options.model.name, options.out, load);
  console.end_progress();
  console.log().info("wrote {}; `--require-pin {}` loads nothing else", options.out, options.out);
}

}  // namespace tenon::cli
