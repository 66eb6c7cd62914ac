// Only arguments.cpp includes this, since CLI11 is slow to compile.
#pragma once

#include <algorithm>
#include <limits>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "core/support/error.hpp"
#include "host/cli/commands.hpp"
#include "host/cli/values.hpp"

namespace tenon::cli {

using Text = const std::string&;

/// More than any context holds, and small enough that sums of a few cannot overflow.
inline constexpr uint32_t max_count = 1U << 30;

/// Declares the arguments of one command.
class Arguments {
 public:
  explicit Arguments(CLI::App* app) : app_(app) {}

  CLI::Option* value(Text name, Text type, Text help, const std::function<void(Text)>& take) const {
    const auto take_all = [take](const CLI::results_t& values) {
      for (Text each : values) take(each);
      return true;
    };
    return app_->add_option(name, take_all, help)->type_name(type);
  }

  /// Text that may not be empty, into a string or an optional one.
  template <class Target>
  CLI::Option* word(Text name, Text type, Text help, Target& target) const {
    return value(name, type, help, [name, &target](Text text) { target = filled(name, text); });
  }

  template <class Target>
  CLI::Option* count(Text name, Text help, Target& target, uint64_t low,
                     uint64_t high = max_count) const {
    CLI::Option* option = value(name, "N", help, [=, &target](Text text) {
      target = parse_integer(name, text, low, high);
    });
    if constexpr (std::is_integral_v<Target>) option->default_str(std::to_string(target));
    return option;
  }

  CLI::Option* seed(Text help, std::optional<uint64_t>& target) const {
    return count("--seed", help, target, 0, std::numeric_limits<uint64_t>::max());
  }

  CLI::Option* real(Text name, Text help, std::optional<float>& target) const {
    return value(name, "X", help, [name, &target](Text text) { target = parse_real(name, text); });
  }

  CLI::Option* flag(Text name, Text help, bool& target) const {
    return app_->add_flag_callback(name, [&target] { target = true; }, help);
  }

  CLI::Option* setting(Text name, Text type, Text help, Text key,
                       std::vector<api::Setting>& settings) const {
    return value(name, type, help, [name, key, &settings](Text text) {
      settings.push_back({key, filled(name, text), name});
    });
  }

  /// Each use of the flag adds a line to one list, so an item may hold commas.
  CLI::Option* list_setting(Text name, Text type, Text help, Text key,
                            std::vector<api::Setting>& settings) const {
    const auto take = [name, key, &settings](Text text) {
      const auto list = std::ranges::find(settings, key, &api::Setting::key);
      if (list == settings.end()) return settings.push_back({key, '\n' + filled(name, text), name});
      list->value += '\n' + filled(name, text);
    };
    return value(name, type, help, take)->take_all();
  }

  CLI::Option* switch_setting(Text name, Text help, Text key,
                              std::vector<api::Setting>& settings) const {
    return app_->add_flag_callback(
        name, [name, key, &settings] { settings.push_back({key, "true", name}); }, help);
  }

  void config(SettingFlags& flags) const {
    word("--config", "FILE", "Read settings from this file", flags.config_file)->group("Settings");
  }

  void model_name(ModelFlags& flags) const {
    word("MODEL", "", "A GGUF file, a Hugging Face folder, or owner/repo[@REVISION][:QUANT]",
         flags.name)
        ->required();
  }

  /// Text that is given many times, or as many words.
  CLI::Option* words(Text name, Text type, Text help, std::vector<std::string>& target) const {
    return value(name, type, help,
                 [name, &target](Text text) { target.push_back(filled(name, text)); })
        ->take_all();
  }

  void threads(SettingFlags& flags) const {
    setting("--threads", "N", "Compute threads (default: one for each core)", "threads",
            flags.settings)
        ->group("Settings");
  }

  void backend(SettingFlags& flags) const {
    setting("--backend", "A,B", "The backends to use, in order of preference", "backend",
            flags.settings)
        ->group("Settings");
  }

  void weights(SettingFlags& flags) const {
    setting("--weights", "packed|mapped", "Mapped is slower, but may exceed the memory", "weights",
            flags.settings)
        ->group("Settings");
  }

  void model_settings(SettingFlags& flags) const {
    const auto add = [&](Text name, Text type, Text key, Text help) {
      setting(name, type, help, key, flags.settings)->group("Settings");
    };
    backend(flags);
    threads(flags);
    add("--context", "N", "context", "The most tokens in a sequence (default: the model's own)");
    add("--kv-type", "TYPE", "kv_type", "The cache's type: f16 (default), f32, q8 or q4");
    add("--kv-window", "N", "kv_window", "Forget all but a sequence's last N tokens");
    add("--kv-first", "N", "kv_first", "With --kv-window, keep its first N tokens too");
    weights(flags);
    list_setting("--lora", "[NAME=]PATH", "A LoRA adapter (repeatable for `serve`)", "lora",
                 flags.settings)
        ->group("Settings");
    list_setting("--require-pin", "FILE", "Load only what this file pins (repeatable)",
                 "require_pin", flags.settings)
        ->group("Settings");
    config(flags);
  }

  void capacity(SettingFlags& flags) const {
    setting("--cache-tokens", "N", "The cache's size, over all sequences", "cache_tokens",
            flags.settings)
        ->group("Settings");
    setting("--max-num-seqs", "N", "The most sequences that run at once", "max_sequences",
            flags.settings)
        ->group("Settings");
  }

  void speculation(SettingFlags& flags) const {
    setting("--draft-model", "MODEL", "A smaller model that guesses ahead", "draft_model",
            flags.settings)
        ->group("Settings");
    setting("--draft-tokens", "N", "The most tokens guessed ahead; 0 for none (default: 12)",
            "draft_tokens", flags.settings)
        ->group("Settings");
  }

  void mmproj(SettingFlags& flags) const {
    setting("--mmproj", "FILE", "A GGUF model's vision encoder (default: the one beside it)",
            "mmproj", flags.settings)
        ->group("Settings");
  }

  void vision(SettingFlags& flags) const {
    mmproj(flags);
    setting("--vision", "lazy|preload|off", "When the vision encoder loads (default: lazy)",
            "vision", flags.settings)
        ->group("Settings");
    setting("--max-image-tokens", "N", "Shrink images to at most this many tokens",
            "max_image_tokens", flags.settings)
        ->group("Settings");
  }

  void model(ModelFlags& flags) const {
    model_name(flags);
    model_settings(flags);
    capacity(flags);
  }

  static std::string filled(Text name, Text text) {
    if (text.empty()) fail(ErrorKind::invalid_argument, "{} must not be empty", name);
    return text;
  }

 private:
  CLI::App* app_;
};

}  // namespace tenon::cli
