#include "host/server/http/routes.hpp"

#include <algorithm>
#include <array>

#include "host/server/anthropic/messages.hpp"
#include "host/server/decisions/systemone.hpp"
#include "host/server/http/model_list.hpp"
#include "host/server/http/page.hpp"
#include "host/server/http/status.hpp"
#include "host/server/jobs/services.hpp"
#include "host/server/openai/requests.hpp"
#include "host/server/rerank/rerank.hpp"

namespace tenon::server {
namespace {

using Rest = const std::string&;

Output json(std::string body, int status = 200) {
  return whole({.status = status, .content_type = json_type}, std::move(body));
}

Output list_models(const Services& services, Rest /*rest*/) { return json(models_json(services)); }

Output get_model(const Services& services, Rest id) { return json(model_json(services, id)); }

Output get_status(const Services& services, Rest /*rest*/) { return json(status_json(services)); }

Output get_metrics(const Services& services, Rest /*rest*/) {
  return whole({.content_type = "text/plain; version=0.0.4; charset=utf-8"},
               services.metrics.expose(services));
}

Output get_health(const Services& services, Rest /*rest*/) {
  return services.is_ready ? json(R"({"status":"ok"})") : json(R"({"status":"loading"})", 503);
}

Output get_decider_health(const Services& services, Rest /*rest*/) {
  return json(
      fmt::format(R"({{"status":"{}","model":{}}})", services.is_ready ? "READY" : "LOADING",
                  quote(services.models.decider())),
      services.is_ready ? 200 : 503);
}

Output get_page(const Services& /*services*/, Rest /*rest*/) { return page(); }

constexpr std::array routes{
    Route{.pattern = "/v1/chat/completions", .post = read_json<openai::read_chat>},
    Route{.pattern = "/v1/completions", .post = read_json<openai::read_completion>},
    Route{.pattern = "/v1/responses", .post = read_json<openai::read_response>},
    Route{.pattern = "/v1/responses/input_tokens",
          .post = read_json<openai::read_input_token_count>},
    Route{.pattern = "/v1/embeddings", .post = read_json<openai::read_embedding>},
    Route{.pattern = "/v1/rerank", .post = read_json<rerank::read_ranking>},
    Route{.pattern = "/v2/rerank", .post = read_json<rerank::read_ranking>},
    Route{.pattern = "/rerank", .post = read_json<rerank::read_ranking>},
    Route{.pattern = "/v1/messages",
          .post = read_json<anthropic::read_messages>,
          .refuse = anthropic::refuse},
    Route{.pattern = "/v1/messages/count_tokens",
          .post = read_json<anthropic::read_token_count>,
          .refuse = anthropic::refuse},
    Route{.pattern = "/v1/systemone",
          .post = read_json<systemone::read_decision>,
          .refuse = systemone::refuse},
    Route{.pattern = "/v1/health", .get = get_decider_health, .is_public = true, .is_polled = true},
    Route{.pattern = "/v1/models", .get = list_models},
    Route{.pattern = "/v1/models/{id}", .get = get_model},
    Route{.pattern = "/status", .get = get_status, .is_polled = true},
    Route{.pattern = "/metrics", .get = get_metrics, .is_polled = true},
    Route{.pattern = "/health", .get = get_health, .is_public = true, .is_polled = true},
    Route{.pattern = "/", .get = get_page, .is_public = true},
};

}  // namespace

bool Route::allows(std::string_view method) const {
  return post != nullptr ? method == "POST" : method == "GET" || method == "HEAD";
}

const Route* find_route(std::string_view path) {
  const auto* found = std::ranges::find_if(routes, [&](const Route& route) {
    const std::string_view prefix = route.prefix();
    if (prefix == route.pattern) return path == prefix;
    return path.starts_with(prefix) && path != prefix;
  });
  return found != routes.end() ? found : nullptr;
}

}  // namespace tenon::server
