#include "host/server/jobs/cache_fields.hpp"

#include <set>

#include "host/server/base/api_error.hpp"
#include "host/server/base/key_ring.hpp"

namespace tenon::server {
namespace {

/// Claude Code names a session along with its user, as `user_HASH_account_UUID_session_UUID` or as
/// JSON. The session is left out, or a conversation that is resumed would be computed again.
std::string without_session(const std::string& user) {
  if (user.starts_with("user_") && user.find("_account_") != std::string::npos) {
    return user.substr(0, user.find("_session_"));
  }
  if (!user.starts_with(R"({"device_id":)")) return user;
  try {
    const JsonBody json(user);
    return json.root().member("device_id").compact() + json.root().member("account_uuid").compact();
  } catch (const ApiError&) {
    return user;
  }
}

/// Clients also send numbers.
std::string name_in(const Field& field) {
  return !field ? "" : field.is_string() ? field.string() : field.compact();
}

}  // namespace

void read_cache_fields(Members& body, Generation& generation) {
  generation.cache_salt = name_in(body.take("cache_salt"));
  if (!generation.cache_salt.empty()) generation.cache_salt = digest_of(generation.cache_salt);

  // `prompt_cache_key` is not among these. Codex puts its conversation's id there, as a hint for
  // routing, and conversations of one user should share what they have in common.
  const Field metadata = body.take("metadata");
  std::set<std::string> users;
  for (const Field& field : {body.take("user"), body.take("safety_identifier")}) {
    users.insert(without_session(name_in(field)));
  }
  if (metadata.is_object()) users.insert(without_session(name_in(metadata.member("user_id"))));
  for (const std::string& user : users) {
    if (!user.empty()) generation.end_user += digest_of(user);
  }
}

}  // namespace tenon::server
