#include "core/support/error.hpp"
#include "host/cli/interrupt.hpp"
#include "host/cli/json_output.hpp"
#include "host/cli/model_tools.hpp"
#include "loaders/adapter/merge_adapters.hpp"

namespace tenon::cli {
namespace {

using Method = MergeRule::Method;

void require(bool holds, std::string_view rule) {
  if (!holds) fail(ErrorKind::invalid_argument, "{}", rule);
}

MergeRule rule_of(const MergeOptions& options) {
  const std::string& name = options.method;
  const size_t count = options.adapters.size();
  require(name == "linear" || name == "slerp" || name == "ties",
          fmt::format("--method must be linear, slerp or ties, not '{}'", name));
  const Method method = name == "linear"  ? Method::linear
                        : name == "slerp" ? Method::slerp
                                          : Method::ties;
  require(count >= 2, "a merge needs at least two adapters");
  require(method != Method::slerp || count == 2,
          fmt::format("SLERP merges exactly two adapters, not {}", count));
  require(method != Method::slerp || options.weights.empty(),
          "SLERP takes --position, and no --coefficients");
  require(method == Method::slerp || !options.position, "--position is only for --method slerp");
  require(method == Method::ties || !options.density, "--density is only for --method ties");
  require(
      options.weights.empty() || options.weights.size() == count,
      fmt::format("there are {} adapters, but {} --coefficients", count, options.weights.size()));

  MergeRule rule{method, options.weights, options.density.value_or(0.5F), options.rank.value_or(0)};
  const double position = options.position.value_or(0.5F);
  require(rule.density > 0 && rule.density <= 1, "--density must be above 0, and at most 1");
  require(position >= 0 && position <= 1, "--position must be from 0 to 1");
  if (method == Method::slerp) rule.weights = {1 - position, position};
  if (rule.weights.empty()) rule.weights.assign(count, method == Method::ties ? 1 : 1.0 / count);
  return rule;
}

}  // namespace

void adapter_merge(const MergeOptions& options, Console& console) {
  catch_termination();
  const std::vector<std::filesystem::path> folders(options.adapters.begin(),
                                                   options.adapters.end());
  const auto progress = [&](size_t done, size_t total) {
    console.progress("merging", done, total, Console::Unit::matrices);
    throw_if_interrupted();
  };
  const MergeReport report = merge_adapters(folders, rule_of(options), options.out, progress);
  console.end_progress();
  if (options.json) {
    return print_json({{"matrices", report.matrices},
                       {"rank", report.rank},
                       {"error", report.error},
                       {"worst_error", report.worst_error},
                       {"worst_matrix", report.worst_matrix}});
  }
  print(
      fmt::format("wrote {}: {} matrices of rank {}\n", options.out, report.matrices, report.rank));
  if (report.worst_error < 1e-6) return print("That rank loses nothing.\n");
  print(
      fmt::format("That rank leaves an error of {:.2f}% of the merged deltas, and of {:.2f}% in "
                  "{}. A higher --rank lowers it.\n",
                  100 * report.error, 100 * report.worst_error, report.worst_matrix));
}

}  // namespace tenon::cli
