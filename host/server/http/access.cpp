#include "host/server/http/access.hpp"

#include <algorithm>

#include "core/support/text.hpp"
#include "host/server/base/api_error.hpp"
#include "host/server/base/json.hpp"

namespace tenon::server {
namespace {

std::string_view bearer_token(std::string_view authorization) {
  constexpr std::string_view scheme = "bearer ";
  const size_t start = authorization.find_first_not_of(' ', scheme.size());
  if (start == std::string_view::npos) return {};
  const bool is_bearer = lower_case(authorization.substr(0, scheme.size())) == scheme;
  return is_bearer ? authorization.substr(start) : std::string_view();
}

bool is_allowed(std::string_view origin, const ServerSettings& settings) {
  return !origin.empty() && std::ranges::any_of(settings.cors_origins, [&](const auto& allowed) {
    return allowed == "*" || allowed == origin;
  });
}

/// A Host header without its port, or the dot that may end a name.
std::string name_of(std::string_view host) {
  std::string name = lower_case(host.substr(0, host.find(':')));
  if (name.ends_with('.')) name.pop_back();
  return name;
}

/// An address, a name that is reserved for loopback, or one that the operator has given. Any other
/// name proves nothing, since its owner can point it at this machine.
bool is_own_host(std::string_view host, const ServerSettings& settings) {
  const std::string name = name_of(host);
  return name.starts_with('[') || name.find_first_not_of("0123456789.") == std::string::npos ||
         name == "localhost" || name.ends_with(".localhost") || name == name_of(settings.host) ||
         std::ranges::count(settings.allowed_hosts, name, name_of) > 0;
}

bool is_own_origin(std::string_view origin, std::string_view host, const ServerSettings& settings) {
  const size_t mark = origin.find("://");
  return mark != std::string_view::npos && origin.substr(mark + 3) == host &&
         is_own_host(host, settings);
}

[[noreturn]] void refuse_origin(std::string_view origin) {
  throw ApiError(403, "origin_not_allowed",
                 fmt::format("pages from {} may not use this server; see --cors-origin", origin));
}

}  // namespace

size_t identify(const Request& request, const KeyRing& keys) {
  for (const std::string_view given :
       {bearer_token(request.header("authorization")), request.header("x-api-key")}) {
    if (const std::optional<size_t> client = keys.find(given)) return *client;
  }
  throw ApiError(401, "invalid_api_key",
                 "the API key is missing or wrong; send it as a Bearer token, or in X-API-Key");
}

void check_host(const Request& request, const ServerSettings& settings, bool is_loopback) {
  // A key keeps such a page out. On a network, the server has names that it cannot know.
  if (!settings.api_keys.empty() || (!is_loopback && settings.allowed_hosts.empty())) return;
  const std::string_view host = request.header("host");
  if (is_own_host(host, settings)) return;
  throw ApiError(403, "host_not_allowed",
                 fmt::format("this server does not answer to the name {}; give it "
                             "--allowed-host with that name, or an API key",
                             quote(name_of(host).substr(0, 200))));
}

void check_origin(const Request& request, const ServerSettings& settings) {
  const std::string_view origin = request.header("origin");
  // With a key, such a page gets nowhere: the browser does not add it.
  if (request.method != "POST" || origin.empty() || !settings.api_keys.empty()) return;
  if (!is_allowed(origin, settings) && !is_own_origin(origin, request.header("host"), settings)) {
    refuse_origin(origin);
  }
}

bool is_preflight(const Request& request) {
  return request.method == "OPTIONS" && !request.header("origin").empty();
}

Head answer_preflight(const Request& request, const ServerSettings& settings) {
  if (!is_allowed(request.header("origin"), settings)) refuse_origin(request.header("origin"));
  // Client libraries add headers of their own, so whichever are asked for are allowed.
  const std::string_view asked = request.header("access-control-request-headers");
  return {.status = 204,
          .headers = {{"Access-Control-Allow-Methods", "GET, POST"},
                      {"Access-Control-Allow-Headers",
                       asked.empty() ? "Authorization, Content-Type" : std::string(asked)},
                      {"Access-Control-Max-Age", "600"}}};
}

void add_cors_headers(const Request& request, const ServerSettings& settings, Headers& headers) {
  if (!settings.cors_origins.empty()) headers.emplace_back("Vary", "Origin");
  if (!is_allowed(request.header("origin"), settings)) return;
  headers.emplace_back("Access-Control-Allow-Origin", request.header("origin"));
  headers.emplace_back("Access-Control-Expose-Headers",
                       "Retry-After, X-Ignored-Fields, X-Request-Id, X-Should-Retry, "
                       "X-Unenforced-Keywords");
}

}  // namespace tenon::server
