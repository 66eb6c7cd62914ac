#include <algorithm>

#include "core/quantize/calibration.hpp"
#include "host/cli/corpus.hpp"
#include "host/cli/interrupt.hpp"
#include "host/cli/library.hpp"
#include "host/cli/model_source.hpp"
#include "host/cli/model_tools.hpp"
#include "host/cli/settings.hpp"
#include "host/cli/streams.hpp"
#include "host/cli/user_text.hpp"
#include "loaders/convert/gguf_model.hpp"
#include "loaders/convert/importance_file.hpp"

namespace tenon::cli {
namespace {

/// Every product's input is kept for a whole step.
constexpr uint32_t step_rows = 128;

void warn_of_unused_experts(const Importance& importance, const Log& log) {
  size_t unused = 0;
  for (const auto& [name, entry] : importance.entries) {
    if (name.find("ffn_down") != std::string::npos) unused += std::ranges::count(entry.counts, 0);
  }
  if (unused > 0)
    log.warn(
        "{} experts were never chosen, and will be quantized without importance; use a longer, "
        "more varied text",
        unused);
}

}  // namespace

void imatrix(const ImatrixOptions& options, Console& console) {
  const Settings settings = read_settings(options.model, console);
  const std::string text = read_user_text(options.file, console.log());
  catch_termination();
  OutputFile file(options.out);
  const std::filesystem::path path = locate_weights(options.model.name, settings, console);
  file.spare(inputs_of(path, settings, {options.file, options.model.config_file}));
  const Checkpoint checkpoint = load_in_gguf_layout(path, console.log());
  const Corpus corpus(load_tokenizer(start_runtime(options.model, console), path, console), text,
                      options.max_tokens);
  if (corpus.text.empty()) fail(ErrorKind::invalid_file, "{} has no text", options.file);

  Importance importance{
      .dataset = std::filesystem::path(options.file).filename(),
      .window_tokens = corpus.choose_window(options.window, checkpoint.config.context)};
  const ModelOptions how{.context = importance.window_tokens,
                         .kv_type = settings.model.kv_type,
                         .step_rows = step_rows,
                         .max_sequences = 1,
                         .memory_limit = settings.model.memory_limit,
                         .weights = settings.model.weights,
                         .taps = {keep_matmul_inputs}};
  const auto loading = [&](uint64_t done, uint64_t total) {
    console.progress("loading the weights", done, total, Console::Unit::bytes);
    return !interrupted();
  };
  PlacementPolicy policy = open_registry(settings, console)->policy();
  policy.split.reset();  // The rows inside a layer's experts are read from one node.
  Model model(checkpoint, how, policy, library_log(settings, console), loading);
  corpus.for_each_window(
      importance.window_tokens, [&](const Corpus::Tokens& sequence, size_t done) {
        collect_importance(model, sequence, importance, [&](size_t rows) {
          console.progress("collecting", std::min(done += rows, corpus.text.size()),
                           corpus.text.size(), Console::Unit::tokens);
          throw_if_interrupted();
        });
      });
  // A tied head goes by the name that it would have if it were not.
  if (auto tied = importance.entries.extract("token_embd.weight"))
    importance.entries["output.weight"] = std::move(tied.mapped());
  write_importance(importance, file);
  file.commit();
  warn_of_unused_experts(importance, console.log());
  console.log().info("wrote {}: {} matrices, from {} tokens", options.out,
                     importance.entries.size(), corpus.text.size());
}

}  // namespace tenon::cli
