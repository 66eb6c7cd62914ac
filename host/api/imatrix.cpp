#include <algorithm>

#include "core/quantize/calibration.hpp"
#include "host/api/files.hpp"
#include "host/api/json_report.hpp"
#include "host/common/corpus.hpp"
#include "loaders/convert/gguf_model.hpp"
#include "loaders/convert/importance_file.hpp"
#include "loaders/tokenizer/text_assets.hpp"

namespace tenon::library {
namespace {

namespace fs = std::filesystem;

/// Small, since the input of every matmul is kept for a whole step.
constexpr uint32_t step_rows = 128;

std::optional<uint64_t> unless_zero(uint64_t count) {
  return count > 0 ? std::optional(count) : std::nullopt;
}

Corpus read_corpus(const fs::path& model, const tenon_imatrix_options& options, const Log& log) {
  const std::span text = array(options.text, options.text_length, "options.text");
  const TextAssets assets = load_text_assets(model, log);
  const auto tokenize = [&](std::string_view part, bool add_special) {
    return assets.tokenizer->encode(part, add_special);
  };
  Corpus corpus(tokenize, {text.data(), text.size()}, unless_zero(options.max_tokens));
  if (corpus.text.empty()) {
    fail(ErrorKind::invalid_file, "{} has no text",
         options.dataset != nullptr ? options.dataset : "the dataset");
  }
  return corpus;
}

void calibrate(RuntimeState& runtime, const Checkpoint& checkpoint, const Corpus& corpus,
               const tenon_load_options& load, Importance& importance) {
  const Settings& settings = runtime.plugins.settings();
  const ModelOptions how{.context = importance.window_tokens,
                         .kv_type = settings.model.kv_type,
                         .step_rows = step_rows,
                         .max_sequences = 1,
                         .memory_limit = settings.model.memory_limit,
                         .weights = settings.model.weights,
                         .taps = {keep_matmul_inputs}};
  const auto loading = [&](uint64_t done, uint64_t total) {
    return report_progress(load, TENON_LOAD_PACKING, "", done, total);
  };
  PlacementPolicy policy = runtime.plugins.policy();
  policy.split.reset();  // The inputs of a layer's experts are read from a single node.
  Model model(checkpoint, how, policy, runtime.log, loading);
  const size_t total = corpus.text.size();
  corpus.for_each_window(importance.window_tokens, [&](const Corpus::Tokens& window, size_t done) {
    collect_importance(model, window, importance, [&](size_t rows) {
      report_or_cancel(load, TENON_LOAD_CALIBRATING, "", std::min(done += rows, total), total);
    });
  });
  // A tied head is stored under the name of an untied one.
  if (auto tied = importance.entries.extract("token_embd.weight"))
    importance.entries["output.weight"] = std::move(tied.mapped());
}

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

Json collect(RuntimeState& runtime, std::string_view name, std::string_view out,
             const tenon_imatrix_options& options) {
  const tenon_load_options load = progress_options(options);
  const fs::path dataset = options.dataset != nullptr ? options.dataset : "";
  OutputFile file{std::string(out)};
  const fs::path path = fetch_weights(runtime, name, load);
  file.spare({&dataset, 1});
  file.spare(input_files(path, runtime.plugins.settings()));
  Checkpoint checkpoint = load_in_gguf_layout(path, runtime.log);
  checkpoint.splits_outliers = false;
  const Corpus corpus = read_corpus(path, options, runtime.log);

  Importance importance{.dataset = dataset.filename(),
                        .window_tokens = corpus.choose_window(unless_zero(options.window),
                                                              checkpoint.config.context)};
  calibrate(runtime, checkpoint, corpus, load, importance);
  write_importance(importance, file);
  file.commit();
  warn_of_unused_experts(importance, runtime.log);
  return {{"matrices", importance.entries.size()}, {"tokens", corpus.text.size()}};
}

}  // namespace
}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_imatrix_collect(tenon_runtime* runtime, const char* name, const char* out,
                                   const tenon_imatrix_options* options, tenon_string* json) {
  return guarded([&] {
    cleared(json, "json");
    const auto state = begin_blocking_call(runtime, "tenon_imatrix_collect");
    *json = export_json(collect(*state, required_text(name, "name"), required_path(out, "out"),
                                read_struct(&required(options, "options"), "options")));
  });
}
