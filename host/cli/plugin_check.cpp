#include <algorithm>
#include <cctype>

#include "core/support/error.hpp"
#include "host/cli/commands.hpp"
#include "host/cli/file_tools.hpp"
#include "host/cli/json_output.hpp"
#include "host/cli/streams.hpp"
#include "host/cli/supervisor.hpp"

namespace tenon::cli {
namespace {

constexpr uint32_t case_seconds = 60;
constexpr uint32_t model_seconds = 1800;
constexpr uint64_t default_seed = 1;

// The stages that are not cases. No case has a space in its name.
constexpr std::string_view loading = "while loading";
constexpr std::string_view running_the_model = "while running the model";
constexpr std::string_view shutting_down = "while shutting down";

std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-./:+,=@").find(c) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

/// One check of one plugin. What runs the plugin's code runs in a child process.
class Check {
 public:
  Check(const PluginCheckOptions& options, Console& console)
      : options_(options), console_(console), seed_(options.seed.value_or(default_seed)) {}

  void run() {
    if (options_.model) model_ = locate_model(*options_.model, options_.flags, console_);
    const std::chrono::seconds limit(
        options_.timeout_s.value_or(options_.model ? model_seconds : case_seconds));
    const auto show = [this](std::string_view stage) {
      console_.status(stage == shutting_down ? "" : stage);
    };
    const auto accident =
        supervise([this](const Reporter& reporter) { run_in_child(reporter); }, limit, show);
    console_.end_progress();
    if (!accident) return;
    print(failure(accident->stage, "the plugin " + accident->what));
    fail(ErrorKind::backend, "{} did not get through the check", options_.plugin);
  }

 private:
  void run_in_child(const Reporter& reporter) const {
    reporter.stage(loading);
    const auto on_progress = [&](const tenon_progress& progress) {
      const std::string_view next = progress.file;
      if (progress.stage == TENON_LOAD_CHECKING)
        reporter.stage(next.empty() ? shutting_down : options_.model ? running_the_model : next);
      return true;
    };
    const api::Runtime runtime = start_runtime(options_.flags, console_);
    const Json report = Json::parse(api::plugin_check(runtime, options_.plugin,
                                                      {.on_progress = on_progress,
                                                       .filter = options_.filter,
                                                       .model = model_,
                                                       .seed = seed_,
                                                       .device = options_.device}));
    options_.model ? report_model(report, reporter) : report_cases(report, reporter);
  }

  void report_cases(const Json& report, const Reporter& reporter) const {
    reporter.print(describe(report));
    const std::string plugin = report.at("plugin");
    const auto count = [&cases = report.at("cases")](std::string_view outcome) {
      return std::count_if(cases.begin(), cases.end(),
                           [&](const Json& each) { return text_at(each, "outcome") == outcome; });
    };
    const auto passed = count("passed");
    if (const auto failed = count("failed"); failed > 0) {
      fail(ErrorKind::backend, "{} failed {} of {} cases", plugin, failed, failed + passed);
    }
    if (!report.at("passed").get<bool>()) {
      fail(ErrorKind::backend, "{} refused every case; --verbose gives its reasons", plugin);
    }
    reporter.print(fmt::format("\n{} passed all {} cases that it accepts\n", plugin, passed));
  }

  void report_model(const Json& report, const Reporter& reporter) const {
    const std::string plugin = report.at("plugin");
    if (const Json& first = report.at("divergence"); !first.is_null()) {
      const std::string node = first.at("node");
      reporter.print(
          failure(fmt::format("{} ({})", node, text_at(first, "op")), text_at(first, "detail")));
      fail(ErrorKind::backend, "{} diverges from the reference at {}", plugin, node);
    }
    reporter.print(fmt::format("{} agrees with the reference on all {} nodes that it runs, of {}\n",
                               plugin, report.at("checked").dump(), report.at("nodes").dump()));
  }

  std::string describe(const Json& report) const {
    constexpr std::string_view row = "{:<14} {:>7} {:>7} {:>8}\n";
    std::string text = fmt::format(row, "op", "passed", "failed", "refused");
    for (const Json& op : report.at("ops")) {
      text += fmt::format(row, text_at(op, "op"), op.at("passed").dump(), op.at("failed").dump(),
                          op.at("refused").dump());
    }
    for (const Json& result : report.at("cases")) {
      const std::string name = result.at("name");
      if (text_at(result, "outcome") == "failed") {
        text += "\n" + failure(name, text_at(result, "detail"));
      } else if (text_at(result, "outcome") == "refused") {
        console_.log().debug("{} was refused: {}", name, text_at(result, "detail"));
      }
    }
    return text;
  }

  /// With the command that repeats it. `where` is a case, or else a phrase.
  std::string failure(std::string_view where, std::string_view detail) const {
    std::string command = "tenon plugin check " + shell_word(options_.plugin);
    const auto add = [&command](std::string_view flag, std::string_view value) {
      if (!value.empty()) command += fmt::format(" {} {}", flag, shell_word(value));
    };
    add("--config", options_.flags.config_file);
    add("--device", options_.device == 0 ? "" : std::to_string(options_.device));
    add("--timeout", options_.timeout_s ? std::to_string(*options_.timeout_s) : "");
    add("--model", options_.model.value_or(""));
    add("--case", where.find(' ') == std::string_view::npos ? where : options_.filter);
    return fmt::format("FAILED {}: {}\n  {} --seed {}\n", where, detail, command, seed_);
  }

  const PluginCheckOptions& options_;
  Console& console_;
  uint64_t seed_;
  std::string model_;
};

}  // namespace

void plugin_check(const PluginCheckOptions& options, Console& console) {
  Check(options, console).run();
}

}  // namespace tenon::cli
