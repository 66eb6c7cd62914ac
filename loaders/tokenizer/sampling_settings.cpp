#include "loaders/tokenizer/sampling_settings.hpp"

#include <array>

#include "core/support/error.hpp"
#include "loaders/files/file.hpp"
#include "loaders/files/json_field.hpp"

namespace tenon {
namespace {

using Sampling = TextAssets::Sampling;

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
void note_unsupported(Sampling& sampling, std::string message, bool is_filter) {
  if (sampling.unsupported_if_greedy || (is_filter && !sampling.unsupported.empty())) return;
  sampling.unsupported = std::move(message);
  sampling.unsupported_if_greedy = !is_filter;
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

void read_stop_strings(JsonField stops, Sampling& sampling) {
  const auto add = [&](JsonField stop) {
    sampling.stop_strings.emplace_back(stop.get<std::string_view>());
  };
  stops.is_string() ? add(stops) : stops.for_each_element(add);
}

void read_banned_tokens(JsonField settings, std::string_view remedy, Sampling& sampling) {
  settings["suppress_tokens"].for_each_element(
      [&](JsonField id) { sampling.suppress_tokens.push_back(id.get<TokenId>()); });
  settings["bad_words_ids"].for_each_element([&](JsonField word) {
    if (word.size() != 1) {
      const std::string message = fmt::format(
          "bans a run of tokens, and Tenon bans only single ones. To generate, {}", remedy);
      return note_unsupported(sampling, word.describe(message), false);
    }
    // transformers never bans an end token this way.
    const auto id = word[0].get<TokenId>();
    bool ends = false;
    const auto compare = [&](JsonField end) { ends |= end.find<TokenId>() == id; };
    const JsonField eos = settings["eos_token_id"];
    eos.is_array() ? eos.for_each_element(compare) : compare(eos);
    if (!ends) sampling.suppress_tokens.push_back(id);
  });
}

}  // namespace

Sampling read_sampling_settings(const std::filesystem::path& folder) {
  // Folders from before generation_config.json keep these settings in config.json. Many of those
  // spell out every default, so there only `do_sample: true` shows that the numbers are meant.
  const bool is_old = !is_present(folder / "generation_config.json");
  const JsonDocument settings(folder / (is_old ? "config.json" : "generation_config.json"));
  const std::optional<bool> samples = settings["do_sample"].find<bool>();
  Sampling sampling;
  if (!is_old || samples == true) {
    sampling = {.temperature = samples == false ? 0.0F : settings["temperature"].find<float>(),
                .top_p = settings["top_p"].find<float>(),
                .min_p = settings["min_p"].find<float>(),
                .top_k = settings["top_k"].find<int32_t>()};
  }
  sampling.repetition_penalty = settings["repetition_penalty"].find<float>();
  read_stop_strings(settings["stop_strings"], sampling);
  const std::string remedy = remedy_for(folder);
  read_banned_tokens(settings.root(), remedy, sampling);
  for (const auto& [key, off, is_filter, is_count] : missing_steps) {
    const JsonField field = settings[key];
    if (field.is_off()) continue;
    if (off && (is_count ? field.get<float>() <= *off : field.get<float>() == *off)) continue;
    note_unsupported(sampling, field.describe(problem(is_filter, remedy)), is_filter);
  }
  return sampling;
}

Sampling read_sampling_settings(const GgufMetadata& metadata) {
  const auto key = [](std::string_view name) { return fmt::format("general.sampling.{}", name); };
  const auto number = [&](std::string_view name) { return metadata.find<float>(key(name)); };
  Sampling sampling{.temperature = number("temp"),
                    .top_p = number("top_p"),
                    .min_p = number("min_p"),
                    .repetition_penalty = number("penalty_repeat"),
                    .top_k = metadata.find<int32_t>(key("top_k"))};
  if (auto ids = metadata.find<std::vector<int32_t>>(suppress_key))
    sampling.suppress_tokens = std::move(*ids);
  if (const auto stops = metadata.find<std::vector<std::string_view>>(stop_strings_key))
    sampling.stop_strings.assign(stops->begin(), stops->end());

  const auto refuse = [&](std::string_view name, bool is_filter) {
    const std::string remedy = fmt::format(
        "load a copy without it, which `gguf-new-metadata --remove-metadata {} FILE COPY` makes",
        key(name));
    note_unsupported(
        sampling,
        fmt::format("{}: {} {}", metadata.source(), key(name), problem(is_filter, remedy)),
        is_filter);
  };
  // The penalty's window: 0 turns it off, and -1 is the whole text, as Tenon's is.
  const float window = number("penalty_last_n").value_or(-1);
  if (window == 0) sampling.repetition_penalty.reset();
  if (window > 0 && sampling.repetition_penalty.value_or(1) != 1) refuse("penalty_last_n", false);
  for (const std::string_view name : {"mirostat", "xtc_probability"}) {
    if (number(name).value_or(0) != 0) refuse(name, true);
  }
  if (!metadata.find<std::string_view>(key("sequence")).value_or("").empty())
    refuse("sequence", true);
  return sampling;
}

void write_sampling_settings(const Sampling& sampling, GgufFields& fields) {
  if (!sampling.unsupported.empty()) fail(ErrorKind::unsupported, "{}", sampling.unsupported);
  for (const auto& [key, value] : {std::pair{"temp", sampling.temperature},
                                   {"top_p", sampling.top_p},
                                   {"min_p", sampling.min_p},
                                   {"penalty_repeat", sampling.repetition_penalty}}) {
    if (value) fields.set(fmt::format("general.sampling.{}", key), *value);
  }
  if (sampling.top_k) fields.set<int32_t>("general.sampling.top_k", *sampling.top_k);
  if (!sampling.suppress_tokens.empty()) fields.set(suppress_key, sampling.suppress_tokens);
  if (!sampling.stop_strings.empty()) fields.set(stop_strings_key, sampling.stop_strings);
}

}  // namespace tenon
