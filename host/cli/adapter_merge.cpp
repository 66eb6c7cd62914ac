#include "core/support/error.hpp"
#include "host/cli/file_tools.hpp"
#include "host/cli/interrupt.hpp"
#include "host/cli/json_output.hpp"
#include "host/cli/model_tools.hpp"

namespace tenon::cli {
namespace {

void require(bool holds, std::string_view rule) {
  if (!holds) fail(ErrorKind::invalid_argument, "{}", rule);
}

/// Checks that the flags go together. libtenon checks their ranges.
api::MergeOptions read_flags(const MergeArguments& options) {
  const bool is_slerp = options.method == "slerp";
  const bool is_ties = options.method == "ties";
  const size_t count = options.adapters.size();
  require(is_slerp || is_ties || options.method == "linear",
          fmt::format("--method must be linear, slerp or ties, not '{}'", options.method));
  require(!is_slerp || options.weights.empty(), "SLERP takes --position, and no --coefficients");
  require(is_slerp || !options.position, "--position is only for --method slerp");
  require(is_ties || !options.density, "--density is only for --method ties");
  require(
      options.weights.empty() || options.weights.size() == count,
      fmt::format("there are {} adapters, but {} --coefficients", count, options.weights.size()));

  api::MergeOptions merge{.weights = options.weights, .rank = options.rank.value_or(0)};
  if (is_slerp) {
    merge.method = TENON_MERGE_SLERP;
    merge.position = options.position.value_or(0.5F);
  } else if (is_ties) {
    merge.method = TENON_MERGE_TIES;
    merge.density = options.density.value_or(0.5F);
  }
  return merge;
}

}  // namespace

void adapter_merge(const MergeArguments& options, Console& console) {
  catch_termination();
  api::MergeOptions merge = read_flags(options);
  merge.on_progress = show_progress(console);
  const Json report =
      Json::parse(api::adapter_merge(start_bare_runtime(), options.adapters, options.out, merge));
  console.end_progress();
  if (options.json) return print_json(report);
  print(fmt::format("wrote {}: {} matrices of rank {}\n", options.out, report.at("matrices").dump(),
                    report.at("rank").dump()));
  const double worst_error = report.at("worst_error");
  if (worst_error < 1e-6) return print("That rank loses nothing.\n");
  print(fmt::format(
      "That rank leaves an error of {:.2f}% of the merged deltas, and of {:.2f}% in "
      "{}. A higher --rank lowers it.\n",
      100 * report.at("error").get<double>(), 100 * worst_error, text_at(report, "worst_matrix")));
}

}  // namespace tenon::cli
