#include <nlohmann/json.hpp>

#include "host/api/explanation.hpp"

namespace tenon::library {
namespace {

using Json = nlohmann::ordered_json;

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json describe(const Explanation::Placed& placed) {
  return {
      {"device", placed.device}, {"precision", placed.precision}, {"rule", or_null(placed.rule)}};
}

Json describe(const Explanation::Refused& refused) {
  return {{"device", refused.device}, {"reason", refused.reason}};
}

Json describe(const Explanation::Copied& copied) {
  return {{"from", copied.from}, {"to", copied.to}, {"bytes_per_row", copied.bytes_per_row}};
}

Json describe(const Explanation::RefusedPlugin& plugin) {
  return {{"name", plugin.name}, {"reason", plugin.reason}};
}

Json describe(const Explanation::Tuned& tuned) {
  return {{"plugin", tuned.plugin},
          {"setting", tuned.setting},
          {"value", tuned.value},
          {"reason", tuned.reason}};
}

Json describe(const Explanation::Segment& segment) {
  return {{"device", segment.device},
          {"first_node", segment.first_node},
          {"last_node", segment.last_node},
          {"node_count", segment.node_count}};
}

Json describe(const Explanation::Device& device) {
  return {{"name", device.name},
          {"description", device.description},
          {"memory_domain", device.memory_domain},
          {"weight_bytes", device.weight_bytes},
          {"cache_bytes_per_token", device.cache_bytes_per_token},
          {"cache_limit_bytes", device.cache_limit_bytes},
          {"scratch_bytes", device.scratch_bytes}};
}

template <class Fact>
Json describe(const Explanation::Row<Fact>& row) {
  Json json{{"op", row.nodes.op},
            {"nodes", row.nodes.names},
            {"layers", or_null(fold_ranges(row.nodes.layers))}};
  json.update(describe(row.fact));
  return json;
}

template <class OwnedItem>
Json describe_all(const std::vector<OwnedItem>& items) {
  Json list = Json::array();
  for (const OwnedItem& item : items) list.push_back(describe(item));
  return list;
}

}  // namespace

std::string to_json(const Explanation& explanation) {
  const Json json{{"family", explanation.family},
                  {"layers", explanation.layers},
                  {"context", explanation.context},
                  {"kv_type", explanation.kv_type},
                  {"cache_tokens", explanation.cache_tokens},
                  {"ops", describe_all(explanation.ops)},
                  {"refused_plugins", describe_all(explanation.refused_plugins)},
                  {"tuning", describe_all(explanation.tuning)},
                  {"refusals", describe_all(explanation.refusals)},
                  {"copies", describe_all(explanation.copies)},
                  {"segments", describe_all(explanation.segments)},
                  {"devices", describe_all(explanation.devices)},
                  {"host_buffer_bytes", explanation.host_buffer_bytes}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace tenon::library
