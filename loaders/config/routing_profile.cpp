#include "loaders/config/routing_profile.hpp"

#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "core/support/parse_number.hpp"
#include "loaders/files/json_field.hpp"
#include "loaders/files/json_file.hpp"

namespace tenon {

ExpertCounts read_routing_profile(const std::filesystem::path& path) {
  const JsonDocument profile(
      read_own_json_file(path, routing_format, "a routing profile", "tenon routing"),
      path.string());
  if (!profile["layers"]) profile["layers"].reject("an object");
  ExpertCounts counts;
  profile["layers"].for_each_member([&](std::string_view key, JsonField list) {
    const auto layer = parse_number<uint32_t>(key);
    if (!layer || counts.contains(*layer))
      list.reject(ErrorKind::invalid_file, "is not the number of a new layer");
    counts[*layer] = list.counts();
  });
  return counts;
}

}  // namespace tenon
