#include <algorithm>

#include <fmt/format.h>

#include "core/support/error.hpp"
#include "host/cli/commands.hpp"
#include "host/cli/json_output.hpp"
#include "host/cli/library.hpp"
#include "host/cli/profile.hpp"
#include "host/cli/speed.hpp"
#include "host/cli/streams.hpp"
#include "host/cli/values.hpp"

namespace tenon::cli {
namespace {

using Samples = std::vector<double>;

struct Rates {
  Samples depth;  ///< At most one.
  Samples prefill;
  Samples decode;
  Json profile;  ///< Null unless it was asked for.
};

/// A prefill ends by sampling one token, and a decode starts from one.
uint32_t needed_context(const BenchOptions& options) {
  return options.depth + std::max(options.prompt, options.generate) + 1;
}

/// What is needed, unless --context asks for more.
uint64_t chosen_context(const BenchOptions& options) {
  const auto& settings = options.model.settings;
  const auto given = std::ranges::find(settings, "context", &api::Setting::key);
  if (given == settings.end()) return needed_context(options);
  return parse_integer("--context", given->value, needed_context(options), UINT32_MAX);
}

std::vector<api::Setting> settings_that_fit(const BenchOptions& options) {
  constexpr uint64_t spare = 256;  // Each sequence holds whole pages.
  const uint64_t context = chosen_context(options);
  const uint64_t cache = std::max(context, options.parallel * (needed_context(options) + spare));
  std::vector<api::Setting> settings{
      {"context", std::to_string(context), "the context for --depth, --prompt and --generate"},
      {"cache_tokens", std::to_string(cache), "the cache for --parallel"},
      {"max_sequences", std::to_string(options.parallel), "--parallel"}};
  if (!options.speculate) settings.push_back(no_draft_model);
  return settings;
}

void check_workload(const BenchOptions& options) {
  for (const api::Setting& setting : options.model.settings) {
    if (options.speculate || !setting.key.starts_with("draft_")) continue;
    fail(ErrorKind::invalid_argument, "{} needs --speculate", setting.origin);
  }
  if (options.speculate && options.parallel > 1) {
    fail(ErrorKind::invalid_argument,
         "--speculate needs --parallel 1, since sequences are timed by the steps that they share");
  }
  if (options.prompt == 0 && options.generate == 0) {
    fail(ErrorKind::invalid_argument, "--prompt and --generate are both 0: nothing to measure");
  }
  if (options.generate == 1) {
    fail(ErrorKind::invalid_argument,
         "--generate must be 0 or at least 2, since decode is timed from the first token");
  }
}

void check_fit(const BenchOptions& options, const tenon_model_info& info) {
  if (info.max_sequences < options.parallel) {
    fail(ErrorKind::invalid_argument, "--parallel is {}, but the setting step_rows allows only {}",
         options.parallel, info.max_sequences);
  }
}

Rates measure(const BenchOptions& options, const ModelSession& loaded, Console& console) {
  SpeedMeter meter(loaded.model, options.parallel, options.depth, options.speculate);
  meter.warm_up();
  Rates rates;
  if (options.depth > 0) rates.depth.push_back(meter.fill_depth());
  for (uint32_t run = 0; run < options.repeat; ++run) {
    console.progress("measuring", run, options.repeat, Console::Unit::runs);
    if (options.prompt > 0) rates.prefill.push_back(meter.prefill(options.prompt));
    if (options.generate > 0) rates.decode.push_back(meter.decode(options.generate));
  }
  if (options.profile) rates.profile = measure_profile(options, loaded, meter);
  console.end_progress();
  return rates;
}

double median(Samples samples) {
  std::ranges::sort(samples);
  return (samples[samples.size() / 2] + samples[(samples.size() - 1) / 2]) / 2;
}

std::vector<std::string> backends(const tenon_model_info& info) {
  return {info.backends, info.backends + info.backend_count};
}

void print_as_json(const BenchOptions& options, const tenon_model_info& info, const Rates& rates) {
  const auto rate = [](const Samples& all) { return all.empty() ? Json() : Json(median(all)); };
  print_json({{"model", options.model.name},
              {"backends", backends(info)},
              {"threads", info.threads},
              {"kv_type", info.kv_type},
              {"prompt", options.prompt},
              {"generate", options.generate},
              {"depth", options.depth},
              {"parallel", options.parallel},
              {"depth_tokens_per_s", rate(rates.depth)},
              {"prefill_tokens_per_s", rate(rates.prefill)},
              {"decode_tokens_per_s", rate(rates.decode)},
              {"prefill_samples", rates.prefill},
              {"decode_samples", rates.decode},
              {"profile", rates.profile}});
}

void print_as_text(const BenchOptions& options, const tenon_model_info& info, const Rates& rates) {
  print(fmt::format("{} on {}: threads {}, {} cache, depth {}, sequences {}\n", options.model.name,
                    fmt::join(backends(info), " and "), info.threads, info.kv_type, options.depth,
                    options.parallel));
  const auto print_part = [](std::string_view part, uint32_t tokens, const Samples& samples) {
    if (samples.empty()) return;
    const auto [low, high] = std::ranges::minmax(samples);
    print(fmt::format("{:<7} {:>6} tokens {:>10.1f} tokens/s  (median of {}, {:.1f} to {:.1f})\n",
                      part, tokens, median(samples), samples.size(), low, high));
  };
  print_part("prefill", options.prompt, rates.prefill);
  print_part("decode", options.generate, rates.decode);
  if (options.profile) print_profile(rates.profile);
}

}  // namespace

void bench(const BenchOptions& options, Console& console) {
  check_workload(options);
  const ModelSession loaded(options.model, console, settings_that_fit(options));
  check_fit(options, loaded.info);
  const Rates rates = measure(options, loaded, console);
  (options.json ? print_as_json : print_as_text)(options, loaded.info, rates);
}

}  // namespace tenon::cli
