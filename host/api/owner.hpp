#pragma once

#include "core/engine/requests/request.hpp"
#include "host/api/boundary.hpp"

namespace tenon::library {

/// `given` may be null.
inline Owner read_owner(const tenon_owner* given) {
  const tenon_owner owner = read_struct(given, "owner");
  return {.job = owner.job,
          .cache_scope = owner.cache_scope != nullptr ? owner.cache_scope : "",
          .end_user = owner.end_user != nullptr ? owner.end_user : "",
          .shared_tokens = owner.shared_tokens};
}

}  // namespace tenon::library
