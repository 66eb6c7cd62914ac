#pragma once

#include "host/server/base/key_ring.hpp"
#include "host/server/base/message.hpp"
#include "loaders/config/server_settings.hpp"

// Who may ask: the API keys, the names of the server, and what browsers are told of other origins.

namespace tenon::server {

/// The client whose key the request has. Throws a 401 if it has none of them.
size_t identify(const Request& request, const KeyRing& keys);

/// Throws a 403 for a Host that is not the server's own. This stops DNS rebinding, in which a
/// page's owner points its name at this machine, so that the browser lets it read the answers.
void check_host(const Request& request, const ServerSettings& settings, bool is_loopback);

/// Throws a 403 for a POST that some other site's page has made a browser send.
void check_origin(const Request& request, const ServerSettings& settings);

bool is_preflight(const Request& request);

/// Throws a 403 unless the origin is allowed.
Head answer_preflight(const Request& request, const ServerSettings& settings);

/// For every response, errors included, or a page could not read why it failed.
void add_cors_headers(const Request& request, const ServerSettings& settings, Headers& headers);

}  // namespace tenon::server
