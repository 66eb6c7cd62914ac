#include <cmath>

#include "host/api/json_report.hpp"
#include "host/api/runtime.hpp"
#include "loaders/adapter/merge_adapters.hpp"

namespace tenon::library {
namespace {

constexpr uint32_t max_rank = 4096;

void require(bool holds, std::string_view rule) {
  if (!holds) fail(ErrorKind::invalid_argument, "{}", rule);
}

std::vector<double> read_weights(const tenon_merge_options& options, size_t count, double usual) {
  std::vector<double> weights(count, usual);
  if (options.weights != nullptr) weights.assign(options.weights, options.weights + count);
  require(std::ranges::all_of(weights, [](double weight) { return std::isfinite(weight); }),
          "each weight must be finite");
  return weights;
}

MergeRule read_rule(const tenon_merge_options& options, size_t count) {
  using enum MergeRule::Method;
  require(count >= 2, "a merge needs at least two adapters");
  require(options.rank <= max_rank, fmt::format("the rank must be at most {}", max_rank));
  require(options.method == TENON_MERGE_SLERP || options.position == 0,
          "a position is only for SLERP");
  require(options.method == TENON_MERGE_TIES || options.density == 0, "a density is only for TIES");
  switch (options.method) {
    case TENON_MERGE_LINEAR:
      return {.method = linear,
              .weights = read_weights(options, count, 1.0 / count),
              .rank = options.rank};
    case TENON_MERGE_SLERP:
      require(count == 2, fmt::format("SLERP merges exactly two adapters, not {}", count));
      require(options.weights == nullptr, "SLERP takes a position, and no weights");
      require(options.position >= 0 && options.position <= 1,
              "the position (--position) must be from 0 to 1");
      return {.method = slerp,
              .weights = {1 - options.position, options.position},
              .rank = options.rank};
    case TENON_MERGE_TIES:
      require(options.density > 0 && options.density <= 1,
              "the density (--density) must be above 0, and at most 1");
      return {ties, read_weights(options, count, 1), options.density, options.rank};
    default:
      fail(ErrorKind::invalid_argument, "method {} is none of linear, SLERP and TIES",
           options.method);
  }
}

Json merge(std::span<const char* const> adapters, std::string_view out,
           const tenon_merge_options& options) {
  std::vector<std::filesystem::path> folders;
  for (const char* adapter : adapters) folders.emplace_back(required_path(adapter, "an adapter"));
  const auto progress = [load = progress_options(options)](size_t done, size_t total) {
    report_or_cancel(load, TENON_LOAD_MERGING, "", done, total);
  };
  const MergeReport report =
      merge_adapters(folders, read_rule(options, folders.size()), out, progress);
  return {{"matrices", report.matrices},
          {"rank", report.rank},
          {"error", report.error},
          {"worst_error", report.worst_error},
          {"worst_matrix", report.worst_matrix}};
}

}  // namespace
}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_adapter_merge(tenon_runtime* runtime, const char* const* adapters, size_t count,
                                 const char* out, const tenon_merge_options* options,
                                 tenon_string* json) {
  return guarded([&] {
    cleared(json, "json");
    begin_blocking_call(runtime, "tenon_adapter_merge");
    *json = export_json(merge(array(adapters, count, "adapters"), required_path(out, "out"),
                              read_struct(options, "options")));
  });
}
