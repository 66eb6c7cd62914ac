#include "host/server/http/status.hpp"

#include "host/server/base/hide_paths.hpp"
#include "host/server/base/json_output.hpp"
#include "host/server/jobs/services.hpp"

namespace tenon::server {
namespace {

Json describe_devices(const ServedModel& served) {
  Json devices = Json::array();
  for (size_t device = 0; device < served.info.backend_count; ++device) {
    const tenon_memory memory = served.model.memory(static_cast<int32_t>(device));
    devices.push_back({{"name", served.info.backends[device]},
                       {"weight_bytes", memory.weight_bytes},
                       {"cache_bytes", memory.cache_bytes},
                       {"cache_limit_bytes", memory.cache_limit_bytes},
                       {"scratch_bytes", memory.scratch_bytes}});
  }
  return devices;
}

/// A placement names the config files of its rules, and the libraries of refused plugins.
Json without_paths(Json value) {
  if (value.is_string()) return hide_paths(value.get_ref<const std::string&>());
  if (value.is_structured()) {
    for (Json& child : value) child = without_paths(std::move(child));
  }
  return value;
}

Json describe(const ServedModel& served) {
  const tenon_model_info& info = served.info;
  const tenon_model_stats stats = served.model.stats();
  return {
      {"family", info.family},
      {"context", info.context},
      {"kv_type", info.kv_type},
      {"cache_tokens", info.cache_tokens},
      {"max_sequences", info.max_sequences},
      {"has_chat_template", info.has_chat_template},
      {"takes_images", (info.media & TENON_MEDIA_IMAGE) != 0},
      {"takes_video", (info.media & TENON_MEDIA_VIDEO) != 0},
      {"encoder_bytes", stats.encoder_bytes},
      {"sequences", {{"running", stats.running_requests}, {"waiting", stats.waiting_requests}}},
      {"pages",
       {{"held", stats.held_pages}, {"cached", stats.cached_pages}, {"free", stats.free_pages}}},
      {"devices", describe_devices(served)},
      {"placement", without_paths(Json::parse(served.model.explain(TENON_REPORT_JSON)))}};
}

const char* state_of(const ModelSlot& slot, const ModelPool& pool) {
  if (slot.model) return "ready";
  if (pool.is_loading(slot)) return "loading";
  return slot.error.empty() ? "unloaded" : "failed";
}

Json describe(const ModelSlot& slot, const Services& services) {
  const TokenTotals totals = slot.totals();
  const Speed speed = services.metrics.speed(slot.id);
  return {{"id", slot.id},
          {"state", state_of(slot, services.models)},
          {"error", or_null(hide_paths(slot.error))},
          {"adapters", slot.adapters},
          {"requests", slot.users + services.models.waiting_for(slot)},
          {"totals",
           {{"prompt_tokens", totals.prompt},
            {"cached_tokens", totals.cached},
            {"generated_tokens", totals.generated},
            {"encoded_images", totals.encoded_images},
            {"preemptions", totals.preemptions}}},
          {"speed",
           {{"time_to_first_token_seconds", or_null(speed.first_token_seconds)},
            {"decode_tokens_per_s", or_null(speed.tokens_per_second)}}},
          {"loaded", slot.model ? describe(*slot.model) : Json()}};
}

}  // namespace

std::string status_json(const Services& services) {
  const tenon_memory_account memory = services.runtime.memory();
  Json models = Json::array();
  for (const ModelSlot& slot : services.models.slots()) models.push_back(describe(slot, services));
  return to_text(
      {{"version", tenon_version()},
       {"uptime_seconds", Seconds(std::chrono::system_clock::now() - services.start).count()},
       {"connections", services.connections},
       {"queue",
        {{"depth", services.jobs.queue_depth()}, {"limit", services.settings.max_queued_requests}}},
       {"memory",
        {{"reserved_bytes", services.models.reserved_bytes()},
         {"spare_cache_bytes", memory.spare_cache_bytes},
         {"request_bytes", memory.request_bytes},
         {"budget_bytes", services.models.budget()}}},
       {"models", std::move(models)}});
}

}  // namespace tenon::server
