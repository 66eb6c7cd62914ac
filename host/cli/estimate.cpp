#include <fstream>
#include <optional>

#include <unistd.h>

#include <tenon/abi/pool.h>

#include "core/support/error.hpp"
#include "core/support/size_text.hpp"
#include "core/support/system_memory.hpp"
#include "host/cli/file_tools.hpp"
#include "host/cli/json_output.hpp"
#include "host/cli/model_tools.hpp"

namespace tenon::cli {
namespace {

/// What this program takes with the model's tokenizer loaded, as a server would. 0 if the system
/// does not say.
uint64_t program_bytes(const api::Runtime& runtime, const std::string& model, const Log& log) {
  std::optional<api::Tokenizer> tokenizer;
  try {
    tokenizer = runtime.load_tokenizer(model);
  } catch (const api::Error& error) {
    if (error.kind() != TENON_ERROR_NOT_FOUND && error.kind() != TENON_ERROR_UNSUPPORTED) throw;
    if (error.kind() == TENON_ERROR_UNSUPPORTED)
      log.warn("the model cannot read or write text: {}", error.what());
  }
  uint64_t all_pages = 0;
  uint64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

}  // namespace

void estimate(const EstimateOptions& options, Console& console) {
  const std::string path = locate_model(options.model.name, options.model, console);
  const api::Runtime runtime = start_runtime(options.model, console);
  const uint64_t context =
      runtime.estimate_model(path, {.settings = {{"cache_tokens", "0"}}}).context;
  const uint64_t pages = (context + TENON_PAGE_TOKENS - 1) / TENON_PAGE_TOKENS;
  const uint64_t tokens = pages * TENON_PAGE_TOKENS * options.parallel;
  const tenon_estimate memory = runtime.estimate_model(
      path, {.settings = {{"context", std::to_string(context)},
                          {"cache_tokens", std::to_string(tokens), "the context times --parallel"},
                          {"max_sequences", std::to_string(options.parallel), "--parallel"}}});
  const uint64_t program = program_bytes(runtime, path, console.log());
  const uint64_t peak = memory.host_peak_bytes + program;
  const api::Settings settings(runtime_options(options.model, console));
  const uint64_t limit = std::stoull(settings.value("memory_limit").value());
  const uint64_t available = limit != 0 ? limit : system_memory().available;

  if (options.json) {
    return print_json({{"context", context},
                       {"parallel", options.parallel},
                       {"weight_bytes", memory.weight_bytes},
                       {"cache_limit_bytes", memory.cache_limit_bytes},
                       {"scratch_bytes", memory.scratch_bytes},
                       {"encoder_bytes", memory.encoder_bytes},
                       {"program_bytes", program},
                       {"peak_bytes", peak},
                       {"available_bytes", available},
                       {"fits", peak <= available}});
  }
  print(fmt::format("weights  {:>10}\n", size_text(memory.weight_bytes)));
  print(fmt::format("cache    {:>10}  for {} x {} tokens\n", size_text(memory.cache_limit_bytes),
                    options.parallel, context));
  print(fmt::format("scratch  {:>10}  at most\n", size_text(memory.scratch_bytes)));
  print(fmt::format("program  {:>10}\n", size_text(program)));
  print(fmt::format("peak     {:>10}  of the host's memory, of which {} is available\n",
                    size_text(peak), size_text(available)));
  if (memory.encoder_bytes > 0) {
    print(fmt::format("encoder  {:>10}  more, roughly, from the first image on\n",
                      size_text(memory.encoder_bytes)));
  }
  print(
      peak <= available
          ? "It fits.\n"
          : "It does not fit. Try a shorter --context, --kv-type q8, or a smaller quantization.\n");
}

}  // namespace tenon::cli
