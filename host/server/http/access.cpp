#include "host/server/http/access.hpp"

#include <algorithm>
#include <array>

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "core/support/text.hpp"
#include "host/server/base/api_error.hpp"

namespace tenon::server {
namespace {

/// Digests are compared, so that the time shows neither the key's length nor a matching start.
bool is_same_secret(std::string_view given, std::string_view secret) {
  const auto digest = [](std::string_view text) {
    std::array<unsigned char, SHA256_DIGEST_LENGTH> bytes{};
    if (!SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), bytes.data())) {
      throw ApiError(500, "internal_error", "OpenSSL cannot compute SHA-256");
    }
    return bytes;
  };
  return CRYPTO_memcmp(digest(given).data(), digest(secret).data(), SHA256_DIGEST_LENGTH) == 0;
}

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

/// A host name proves nothing, since its owner can point it at this machine.
bool is_own_origin(std::string_view origin, std::string_view host) {
  const size_t mark = origin.find("://");
  if (mark == std::string_view::npos || origin.substr(mark + 3) != host) return false;
  const std::string_view name = host.substr(0, host.find(':'));
  return name == "localhost" || name.starts_with('[') ||
         name.find_first_not_of("0123456789.") == std::string_view::npos;
}

[[noreturn]] void refuse_origin(std::string_view origin) {
  throw ApiError(403, "origin_not_allowed",
                 fmt::format("pages from {} may not use this server; see --cors-origin", origin));
}

}  // namespace

void check_key(const Request& request, const ServerSettings& settings) {
  if (settings.api_key.empty()) return;
  for (const std::string_view given :
       {bearer_token(request.header("authorization")), request.header("x-api-key")}) {
    if (is_same_secret(given, settings.api_key)) return;
  }
  throw ApiError(401, "invalid_api_key",
                 "the API key is missing or wrong; send it as a Bearer token, or in X-API-Key");
}

void check_origin(const Request& request, const ServerSettings& settings) {
  const std::string_view origin = request.header("origin");
  // With a key, such a page gets nowhere: the browser does not add it.
  if (request.method != "POST" || origin.empty() || !settings.api_key.empty()) return;
  if (!is_allowed(origin, settings) && !is_own_origin(origin, request.header("host"))) {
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
                       "Retry-After, X-Ignored-Fields, X-Request-Id, X-Unenforced-Keywords");
}

}  // namespace tenon::server
