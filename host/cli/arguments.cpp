#include "host/cli/arguments.hpp"

#include <memory>

#include "host/cli/command_arguments.hpp"
#include "host/cli/completion.hpp"
#include "host/cli/model_tool_arguments.hpp"
#include "host/cli/streams.hpp"

namespace tenon::cli {
namespace {

void gather_words(const CLI::App& app, Text path, std::vector<CommandWords>& all) {
  CommandWords words{path};
  for (const CLI::Option* option : app.get_options()) {
    for (Text name : option->get_lnames()) words.flags.push_back("--" + name);
    words.takes_model |= option->get_name(true) == "MODEL";
  }
  for (const CLI::App* inner : app.get_subcommands(nullptr)) {
    words.subcommands.push_back(inner->get_name());
    gather_words(*inner, path + ' ' + inner->get_name(), all);
  }
  all.push_back(std::move(words));
}

class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", fmt::format("tenon {}", tenon_version()));
    app_.get_formatter()->column_width(32);
    app_.require_subcommand(0, 1);
    add_verbosity(app_);
    show_example(app_, "run HuggingFaceTB/SmolLM2-135M-Instruct");
    add_model_commands();
    add_model_tools();
    add_plugin_commands();
    add_completion();
  }

  Invocation parse(int argc, const char* const* argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::CallForVersion& version) {
      return printing(fmt::format("{}\n", version.what()));
    } catch (const CLI::CallForHelp&) {
      return printing(app_.help());
    } catch (const CLI::ParseError& error) {
      reject(error.what());
    }
    if (!command_) reject("a command is required");
    if (quiet_ && verbose_) reject("--quiet excludes --verbose");
    const Verbosity loud = verbose_ ? Verbosity::verbose : Verbosity::normal;
    return {quiet_ ? Verbosity::quiet : loud, command_};
  }

 private:
  template <class Options>
  using Command = void (*)(const Options&, Console&);

  void add_model_commands() {
    add(app_, "run", "Answer a prompt, or chat", R"(run model.gguf "Why is the sky blue?")", run);
    add(app_, "serve", "Serve models over HTTP, with OpenAI's and Anthropic's APIs",
        "serve model.gguf --port 8080", serve);
    add(app_, "tokenize", "Print a text's token ids as a JSON array",
        "tokenize model.gguf --file text.txt", tokenize);
    add(app_, "logits", "Write the logits that follow each of some tokens",
        "logits model.gguf --ids 1,2,3 --out logits.npy", logits);
    add(app_, "bench", "Measure the speed of prefill and decode",
        "bench model.gguf --prompt 256 --generate 32", bench);
    add(app_, "perplexity", "Score a text, alone or against another model or backend",
        "perplexity small.gguf --file text.txt --against model.gguf", perplexity);
    add(app_, "routing", "Record how often a text chooses each expert",
        "routing model.gguf --file text.txt --out routing.json", routing);
    add(app_, "explain", "Show where each op runs, and why", "explain model.gguf", explain);
  }

  void add_model_tools() {
    add(app_, "pull", "Download a model, or bring it up to date",
        "pull HuggingFaceTB/SmolLM2-135M-Instruct:Q4_K_M", pull);
    add(app_, "list", "Show the models that have been downloaded", "list --json", list);
    add(app_, "rm", "Remove a downloaded model", "rm HuggingFaceTB/SmolLM2-135M-Instruct:Q4_K_M",
        remove_model);
    add(app_, "inspect", "Show what a model is, and whether it runs here",
        "inspect model.gguf --tensors", inspect);
    add(app_, "estimate", "Say how much memory a model needs, without loading it",
        "estimate model.gguf --context 2048 --parallel 4", estimate);
    add(app_, "quantize", "Write a model as a smaller GGUF file",
        "quantize model.gguf small.gguf --type Q4_K_M", quantize);
    add(app_, "imatrix", "Measure on a text which weights matter, for `quantize`",
        "imatrix model.gguf --file text.txt --out imatrix.gguf", imatrix);
    add(app_, "pin", "Write or check a pin file of a model's hashes",
        "pin model.gguf --out model.pin", pin);
    const std::string example = "adapter merge math code --method ties --density 0.3 --out both";
    add(add_group("adapter", "Work on LoRA adapters", example), "merge",
        "Make one PEFT adapter of several", example, adapter_merge);
  }

  void add_plugin_commands() {
    CLI::App& plugin =
        add_group("plugin", "List, check, install and remove backends", "plugin list");
    add(plugin, "list", "Show each plugin's devices, or why it was refused", "plugin list --json",
        plugin_list);
    add(plugin, "check", "Test a plugin against the reference", "plugin check cpu --case norm",
        plugin_check);
    add(plugin, "install", "Check a plugin, and copy it to where it is found",
        "plugin install build/my-plugin", plugin_install,
        declare_store("PATH", "The plugin's manifest, library or folder"));
    add(plugin, "remove", "Undo an install", "plugin remove my-plugin", plugin_remove,
        declare_store("NAME", "The plugin's name"));
  }

  void add_completion() {
    CLI::App& app = add_group("completion", "Print a script that completes commands in a shell",
                              "completion bash > ~/.local/share/bash-completion/completions/tenon");
    Arguments(&app)
        .value("SHELL", "", "bash or zsh",
               [this](Text shell) {
                 std::vector<CommandWords> commands;
                 gather_words(app_, app_.get_name(), commands);
                 command_ = printing(completion_script(shell, commands)).command;
               })
        ->required();
  }

  static void show_example(CLI::App& app, Text example) {
    app.footer("Example:\n  tenon " + example);
  }

  CLI::App& add_group(Text name, Text help, Text example) {
    return add_command(app_, name, help, example);
  }

  CLI::App& add_command(CLI::App& parent, Text name, Text help, Text example) {
    CLI::App& app = *parent.add_subcommand(name, help);
    add_verbosity(app);
    show_example(app, example);
    return app;
  }

  template <class Options>
  void add(CLI::App& parent, Text name, Text help, Text example, Command<Options> command) {
    add(parent, name, help, example, command,
        [](const Arguments& arguments, Options& options) { declare(arguments, options); });
  }

  template <class Options, class Declare>
  void add(CLI::App& parent, Text name, Text help, Text example, Command<Options> command,
           Declare declare_all) {
    CLI::App* app = &add_command(parent, name, help, example);
    const auto options = std::make_shared<Options>();
    declare_all(Arguments(app), *options);
    app->callback([=, this] { command_ = [=](Console& console) { command(*options, console); }; });
  }

  void add_verbosity(CLI::App& app) {
    Arguments(&app).flag("-v,--verbose", "Log in detail", verbose_);
    Arguments(&app).flag("-q,--quiet", "Show no progress, and no message but errors", quiet_);
  }

  static Invocation printing(Text text) {
    return {.command = [text](Console& /*console*/) { print(text); }};
  }

  [[noreturn]] void reject(Text problem) const {
    std::string command = app_.get_name();
    for (const CLI::App* app = &app_; !app->get_subcommands().empty();) {
      app = app->get_subcommands().front();
      command += " " + app->get_name();
    }
    fail(ErrorKind::invalid_argument, "{}\nSee `{} --help`.", problem, command);
  }

  CLI::App app_{"Runs language models on your own hardware.", "tenon"};
  std::function<void(Console&)> command_;
  bool quiet_ = false;
  bool verbose_ = false;
};

}  // namespace

Invocation parse_arguments(int argc, const char* const* argv) { return Parser().parse(argc, argv); }

}  // namespace tenon::cli
