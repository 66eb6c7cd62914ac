#pragma once

#include "host/server/base/members.hpp"
#include "host/server/jobs/generation.hpp"

namespace tenon::server {

/// Reads the fields that say whose cached prompts a request may reuse: `cache_salt`, and the names
/// of its end user. Every route takes them.
void read_cache_fields(Members& body, Generation& generation);

}  // namespace tenon::server
