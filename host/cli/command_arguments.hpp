// The arguments of the commands in commands.hpp.
#pragma once

#include "host/cli/argument_builder.hpp"

namespace tenon::cli {

inline void declare_sampling(const Arguments& add, SamplingOptions& flags) {
  const auto take_bias = [&flags](Text text) {
    const auto [token, bias] = parse_logit_bias("--logit-bias", text);
    flags.logit_bias.emplace_back(token, bias);
  };
  const std::string group = "Sampling (defaults come from the model)";
  for (const RealSamplingOption& option : real_sampling_options) {
    std::string flag = "--" + std::string(option.name);
    std::ranges::replace(flag, '_', '-');
    add.real(flag, option.help, flags.*option.member)->group(group);
    if (option.member == &SamplingOptions::temperature) {  // Help lists the filters together.
      add.count("--top-k", "Keep the N best tokens; 0 keeps all", flags.top_k, 0)->group(group);
    }
  }
  add.value("--logit-bias", "ID=X", "Added to a logit; -inf bans the token (repeatable)", take_bias)
      ->take_all()
      ->group(group);
  add.seed("The same seed gives the same reply (default: random)", flags.seed)->group(group);
}

inline void declare(const Arguments& add, RunOptions& options) {
  add.model(options.model);
  add.value("PROMPT", "", "Follows any piped text. With neither, on a terminal: chat",
            [&options](Text text) { options.prompt = text; });
  CLI::Option* raw = add.flag("--raw", "Continue the text, with no chat template", options.raw);
  add.value("--system", "TEXT", "The system message",
            [&options](Text text) { options.system = text; })
      ->excludes(raw);
  const auto add_media = [&](Text name, Text help, uint64_t kind) {
    const auto take = [=, &options](Text path) {
      options.media.push_back({kind, Arguments::filled(name, path)});
    };
    add.value(name, "FILE", help, take)->trigger_on_parse()->excludes(raw);
  };
  add_media("--image", "A JPEG, PNG or WebP to ask about; '-' is the input (repeatable)",
            TENON_MEDIA_IMAGE);
  add_media("--video", "A video to ask about (repeatable)", TENON_MEDIA_VIDEO);
  add.count("--max-tokens", "The most tokens in a reply", options.max_tokens, 1);
  add.words("--stop", "TEXT", "End the reply before this text (repeatable)", options.stop_strings);
  CLI::Option* json = add.flag("--json-object", "Reply with a JSON object", options.json);
  add.word("--json-schema", "FILE", "Reply with JSON that satisfies this file, or this text",
           options.json_schema)
      ->excludes(json);
  add.value("--thinking", "on|off", "Whether the model reasons first (default: its own way)",
            [&options](Text text) {
              if (text != "on" && text != "off") {
                fail(ErrorKind::invalid_argument, "--thinking must be on or off, not '{}'", text);
              }
              options.thinking = text == "on";
            })
      ->excludes(raw);
  add.speculation(options.model);
  add.vision(options.model);
  declare_sampling(add, options.sampling);
}

inline void declare(const Arguments& add, ServeOptions& options) {
  add.value("MODEL", "", "[NAME=]MODEL, as for `run`. The first is loaded at the start",
            [&options](Text text) { options.models.push_back(text); })
      ->expected(0, -1)
      ->allow_extra_args()
      ->take_all();
  std::vector<api::Setting>& settings = options.flags.settings;
  const auto key = [&](Text flag, Text type, Text help) {
    std::string name = "server." + flag.substr(2);
    std::ranges::replace(name, '-', '_');
    add.setting(flag, type, help, name, settings)->group("Server");
  };
  key("--host", "ADDRESS", "Where to listen (default: 127.0.0.1)");
  key("--port", "N", "0 takes any that is free (default: 8080)");
  const auto list = [&](Text flag, Text type, Text help, Text name) {
    add.list_setting(flag, type, help + " (repeatable)", name, settings)->group("Server");
  };
  list("--api-key", "KEY", "What clients must send. TENON_API_KEY hides it from `ps`",
       "server.api_key");
  list("--allowed-host", "NAME", "Without a key, answer to this name too", "server.allowed_hosts");
  list("--cors-origin", "URL", "Let this site's pages call the server", "server.cors_origins");
  key("--models-dir", "FOLDER", "Serve the models in this folder too");
  key("--memory-budget", "SIZE", "For models and requests, such as 24G (default: 80% of memory)");
  key("--unload-after", "S", "Idle seconds; 0 for never (default: 900; never for one model)");
  key("--max-queued-requests", "N", "Past this many waiting, the answer is 429 (default: 200)");
  key("--max-connections", "N", "Past this many open, the answer is 429 (default: 512)");
  key("--max-requests-per-minute", "N", "For each API key (default: no limit)");
  key("--max-body-size", "SIZE", "The largest request (default: 32M)");
  key("--request-timeout", "S", "For a whole request, however healthy (default: none)");
  key("--stall-timeout", "S", "For no progress (default: 300, unless --request-timeout is given)");
  key("--header-timeout", "S", "For a request's header to arrive (default: 10)");
  key("--io-timeout", "S", "For a body, a stalled reader or an idle connection (default: 60)");
  key("--heartbeat", "S", "The longest silence on a stream (default: 10)");
  key("--drain-timeout", "S", "For requests to finish after SIGTERM (default: 30)");
  key("--log-format", "text|json", "How the log is written (default: text)");
  add.switch_setting("--log-prompts", "Log each request's body", "server.log_prompts", settings)
      ->group("Server");
  add.model_settings(options.flags);
  add.capacity(options.flags);
  add.speculation(options.flags);
  add.vision(options.flags);
}

inline void declare(const Arguments& add, TokenizeOptions& options) {
  add.model_name(options.model);
  add.word("--file", "FILE", "The text; '-' is the standard input", options.file)->required();
  add.flag("--no-special", "Add no BOS or EOS", options.no_special);
  add.config(options.model);
}

inline void declare(const Arguments& add, LogitsOptions& options) {
  add.model(options.model);
  add.value("--ids", "1,2,3", "The token ids",
            [&options](Text text) { options.ids = parse_ids("--ids", text); })
      ->required();
  add.word("--out", "FILE", "The .npy file: float32 [tokens, vocabulary]", options.out)->required();
  add.count("--chunk", "Tokens in a step (default: 512)", options.chunk, 1);
}

inline void declare(const Arguments& add, BenchOptions& options) {
  add.model_name(options.model);
  add.model_settings(options.model);  // Its capacity follows from --parallel.
  add.count("--prompt", "Tokens to prefill; 0 skips that part", options.prompt, 0);
  add.count("--generate", "Tokens to generate; 0 skips that part", options.generate, 0);
  add.count("--depth", "Tokens that are in the cache beforehand", options.depth, 0);
  add.count("--parallel", "Sequences at once; rates are their total", options.parallel, 1, 4096);
  add.count("--repeat", "Runs to take the median of", options.repeat, 1);
  add.flag("--profile", "Also time each op, against this machine's ceilings", options.profile);
  add.flag("--speculate", "Let decoding guess ahead, as other commands do", options.speculate);
  add.speculation(options.model);
  add.flag("--json", "Print JSON", options.json);
}

inline void declare(const Arguments& add, PerplexityOptions& options) {
  add.model(options.model);
  add.word("--file", "FILE", "The text; '-' is the standard input", options.file)->required();
  add.count("--window", "Tokens in each fresh sequence (default: 512)", options.window, 2);
  add.count("--max-tokens", "Use only the first N tokens of the text", options.max_tokens, 1);
  add.word("--against", "MODEL", "Compare with this model", options.against);
  add.setting("--against-backend", "A,B", "Compare with these backends", "backend",
              options.against_settings);
  add.setting("--against-kv-type", "TYPE", "Compare with this type of cache", "kv_type",
              options.against_settings);
  add.flag("--json", "Print JSON", options.json);
}

inline void declare(const Arguments& add, RoutingOptions& options) {
  add.model(options.model);
  add.word("--file", "FILE", "The text; '-' is the standard input", options.file)->required();
  add.word("--out", "FILE", "The profile to write", options.out)->required();
  add.count("--max-tokens", "Use only the first N tokens of the text", options.max_tokens, 1);
}

inline void declare(const Arguments& add, ExplainOptions& options) {
  add.model(options.model);
  add.flag("--json", "Print JSON", options.json);
}

inline void declare(const Arguments& add, PluginListOptions& options) {
  add.flag("--json", "Print JSON", options.json);
  add.config(options.flags);
}

inline void declare(const Arguments& add, PluginCheckOptions& options) {
  add.word("NAME_OR_PATH", "", "A plugin's name, or its manifest, library or folder",
           options.plugin)
      ->required();
  CLI::Option* filter =
      add.word("--case", "NAME", "Run only this case, or those under this name", options.filter);
  add.word("--model", "MODEL", "Run a model instead, and name the first node that diverges",
           options.model)
      ->excludes(filter);
  add.seed("Chooses the test data", options.seed);
  add.count("--device", "Which of the plugin's devices", options.device, 0);
  add.count("--timeout", "Seconds for one case (default: 60), or for a model (1800)",
            options.timeout_s, 1);
  add.config(options.flags);
}

/// Installing and removing differ only in what they call their argument.
inline auto declare_store(const char* name, const char* help) {
  return [=](const Arguments& add, PluginStoreOptions& options) {
    add.word(name, "", help, options.plugin)->required();
    add.flag("--system", "In the system's plugin folder, not the user's", options.system);
    add.config(options.flags);
  };
}

}  // namespace tenon::cli
