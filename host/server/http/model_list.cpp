#include "host/server/http/model_list.hpp"

#include <fmt/chrono.h>

#include "host/server/base/json_output.hpp"
#include "host/server/jobs/services.hpp"

namespace tenon::server {
namespace {

Json describe(const Services& services, const ModelSlot& slot, const std::string& id) {
  const std::time_t created = std::chrono::system_clock::to_time_t(services.start);
  const Json context = slot.model ? Json(slot.model->info.context) : Json();
  return {{"id", id},
          {"object", "model"},
          {"created", created},
          {"owned_by", "tenon"},
          {"parent", id == slot.id ? Json() : Json(slot.id)},
          {"type", "model"},
          {"display_name", id},
          {"created_at", fmt::format("{:%Y-%m-%dT%H:%M:%S}Z", fmt::gmtime(created))},
          {"lifecycle", "active"},
          {"max_input_tokens", context},
          {"max_tokens", context}};
}

}  // namespace

std::string models_json(const Services& services) {
  Json data = Json::array();
  for (const ModelSlot& slot : services.models.slots()) {
    data.push_back(describe(services, slot, slot.id));
    for (const std::string& id : slot.adapters) data.push_back(describe(services, slot, id));
  }
  return to_text({{"object", "list"},
                  {"data", data},
                  {"first_id", data.front()["id"]},
                  {"last_id", data.back()["id"]},
                  {"has_more", false}});
}

std::string model_json(const Services& services, const std::string& id) {
  return to_text(describe(services, services.models.find(id), id));
}

}  // namespace tenon::server
