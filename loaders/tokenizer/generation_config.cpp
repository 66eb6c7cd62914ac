#include "loaders/tokenizer/generation_config.hpp"

#include <array>

#include "core/support/error.hpp"
#include "loaders/files/file.hpp"
#include "loaders/files/json_field.hpp"

namespace tenon {
namespace {

constexpr const char* suppress_key = "tokenizer.ggml.suppress_tokens";
constexpr const char* stop_strings_key = "tenon.stop_strings";

/// A setting that changes which token is chosen, and that the sampler has no step for.
struct MissingStep {
  std::string_view key;
  std::optional<float> off;  ///< The number at which it does nothing, if it has one.
  bool is_filter = false;    ///< It acts only on a random draw.
  bool is_count = false;     ///< It does nothing below `off` either.
};

constexpr MissingStep count_above(std::string_view key, float off) {
  return {.key = key, .off = off, .is_count = true};
}

constexpr auto missing_steps = std::to_array<MissingStep>({
    {"begin_suppress_tokens"},
    {"constraints"},
    {"dola_layers"},
    count_above("encoder_no_repeat_ngram_size", 0),
    {"encoder_repetition_penalty", 1},
    {"exponential_decay_length_penalty"},
    {"force_words_ids"},
    {"forced_bos_token_id"},
    {"guidance_scale", 1},
    count_above("min_length", 1),  // It counts the prompt, which is never empty.
    count_above("min_new_tokens", 0),
    count_above("no_repeat_ngram_size", 0),
    count_above("num_beams", 1),
    {"penalty_alpha", 0},
    {"sequence_bias"},
    {"token_healing"},
    {"watermarking_config"},
    {"epsilon_cutoff", 0, true},
    {"eta_cutoff", 0, true},
    {"top_h", std::nullopt, true},
    {"typical_p", 1, true},
});

/// Keeps the first that applies at every temperature, or else the first.
void note_unsupported(GenerationConfig& config, std::string message, bool is_filter) {
  if (config.unsupported_if_greedy || (is_filter && !config.unsupported.empty())) return;
  config.unsupported = std::move(message);
  config.unsupported_if_greedy = !is_filter;
}

std::string problem(bool is_filter, std::string_view remedy) {
  return fmt::format("is set, and Tenon has no such sampling step. {} {}",
                     is_filter ? "Use temperature 0, or" : "To generate,", remedy);
}

/// A snapshot in the hub's cache must not be edited: its files are checked, and fetched again.
std::string remedy_for(const std::filesystem::path& folder) {
  if ((folder / "").parent_path().parent_path().filename() != "snapshots") return "remove it";
  return fmt::format(
      "copy the model out of the cache with `cp -rL '{}' my-model`, remove the setting there, and "
      "load my-model",
      folder.string());
}

void read_stop_strings(JsonField stops, GenerationConfig& config) {
  const auto add = [&](JsonField stop) {
    config.stop_strings.emplace_back(stop.get<std::string_view>());
  };
  stops.is_string() ? add(stops) : stops.for_each_element(add);
}

void read_banned_tokens(JsonField settings, std::string_view remedy, GenerationConfig& config) {
  settings["suppress_tokens"].for_each_element(
      [&](JsonField id) { config.suppress_tokens.push_back(id.get<TokenId>()); });
  settings["bad_words_ids"].for_each_element([&](JsonField word) {
    if (word.size() != 1) {
      const std::string message = fmt::format(
          "bans a run of tokens, and Tenon bans only single ones. To generate, {}", remedy);
      return note_unsupported(config, word.describe(message), false);
    }
    // transformers never bans an end token this way.
    const auto id = word[0].get<TokenId>();
    bool ends = false;
    const auto compare = [&](JsonField end) { ends |= end.find<TokenId>() == id; };
    const JsonField eos = settings["eos_token_id"];
    eos.is_array() ? eos.for_each_element(compare) : compare(eos);
    if (!ends) config.suppress_tokens.push_back(id);
  });
}

}  // namespace

GenerationConfig read_generation_config(const std::filesystem::path& folder) {
  // Folders from before generation_config.json keep these settings in config.json. Many of those
  // spell out every default, so there only `do_sample: true` shows that the numbers are meant.
  const bool is_old = !is_present(folder / "generation_config.json");
  const JsonDocument settings(folder / (is_old ? "config.json" : "generation_config.json"));
  const std::optional<bool> samples = settings["do_sample"].find<bool>();
  const bool states_draw = !is_old || samples == true;
  GenerationConfig config;
  for (const RealSamplingOption& option : real_sampling_options) {
    if (option.gguf_name.empty() || (option.shapes_draw && !states_draw)) continue;
    config.sampling.*option.member = settings[option.name].find<float>();
  }
  if (states_draw) config.sampling.top_k = settings["top_k"].find<int32_t>();
  if (states_draw && samples == false) config.sampling.temperature = 0;
  read_stop_strings(settings["stop_strings"], config);
  const std::string remedy = remedy_for(folder);
  read_banned_tokens(settings.root(), remedy, config);
  for (const auto& [key, off, is_filter, is_count] : missing_steps) {
    const JsonField field = settings[key];
    if (field.is_off()) continue;
    if (off && (is_count ? field.get<float>() <= *off : field.get<float>() == *off)) continue;
    note_unsupported(config, field.describe(problem(is_filter, remedy)), is_filter);
  }
  return config;
}

GenerationConfig read_generation_config(const GgufMetadata& metadata) {
  const auto key = [](std::string_view name) { return fmt::format("general.sampling.{}", name); };
  const auto number = [&](std::string_view name) { return metadata.find<float>(key(name)); };
  GenerationConfig config;
  for (const RealSamplingOption& option : real_sampling_options) {
    if (!option.gguf_name.empty()) config.sampling.*option.member = number(option.gguf_name);
  }
  config.sampling.top_k = metadata.find<int32_t>(key("top_k"));
  if (auto ids = metadata.find<std::vector<int32_t>>(suppress_key))
    config.suppress_tokens = std::move(*ids);
  if (const auto stops = metadata.find<std::vector<std::string_view>>(stop_strings_key))
    config.stop_strings.assign(stops->begin(), stops->end());

  const auto refuse = [&](std::string_view name, bool is_filter) {
    const std::string remedy = fmt::format(
        "load a copy without it, which `gguf-new-metadata --remove-metadata {} FILE COPY` makes",
        key(name));
    note_unsupported(
        config, fmt::format("{}: {} {}", metadata.source(), key(name), problem(is_filter, remedy)),
        is_filter);
  };
  // The penalty's window: 0 turns it off, and -1 is the whole text, as Tenon's is.
  const float window = number("penalty_last_n").value_or(-1);
  if (window == 0) config.sampling.repetition_penalty.reset();
  if (window > 0 && config.sampling.repetition_penalty.value_or(1) != 1)
    refuse("penalty_last_n", false);
  for (const std::string_view name : {"mirostat", "xtc_probability"}) {
    if (number(name).value_or(0) != 0) refuse(name, true);
  }
  if (!metadata.find<std::string_view>(key("sequence")).value_or("").empty())
    refuse("sequence", true);
  return config;
}

void write_generation_config(const GenerationConfig& config, GgufFields& fields) {
  if (!config.unsupported.empty()) fail(ErrorKind::unsupported, "{}", config.unsupported);
  for (const RealSamplingOption& option : real_sampling_options) {
    if (const std::optional<float>& value = config.sampling.*option.member) {
      fields.set(fmt::format("general.sampling.{}", option.gguf_name), *value);
    }
  }
  if (const auto top_k = config.sampling.top_k)
    fields.set<int32_t>("general.sampling.top_k", *top_k);
  if (!config.suppress_tokens.empty()) fields.set(suppress_key, config.suppress_tokens);
  if (!config.stop_strings.empty()) fields.set(stop_strings_key, config.stop_strings);
}

}  // namespace tenon
