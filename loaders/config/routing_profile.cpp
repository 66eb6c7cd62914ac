#include "loaders/config/routing_profile.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "core/support/parse_number.hpp"
#include "loaders/files/json_file.hpp"

namespace tenon {

ExpertCounts read_routing_profile(const std::filesystem::path& path) {
  using nlohmann::json;
  const json profile =
      read_own_json_file(path, routing_format, "a routing profile", "tenon routing");
  const auto expect = [&](bool holds, std::string_view fault) {
    if (holds) return;
    fail(ErrorKind::invalid_file, "{} is not a routing profile: {}; `tenon routing` makes one",
         path.string(), fault);
  };
  expect(profile.contains("layers") && profile["layers"].is_object(), "it has no table of layers");

  ExpertCounts counts;
  for (const auto& [key, list] : profile["layers"].items()) {
    const auto layer = parse_number<uint32_t>(key);
    expect(layer && !counts.contains(*layer),
           fmt::format("\"{}\" is not the number of a new layer", key));
    expect(list.is_array() &&
               std::all_of(list.begin(), list.end(), std::mem_fn(&json::is_number_unsigned)),
           fmt::format("layer {} is not a list of counts", key));
    counts[*layer] = list.get<std::vector<uint64_t>>();
  }
  return counts;
}

}  // namespace tenon
