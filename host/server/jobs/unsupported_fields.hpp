// The fields of other servers and dialects that change the answer, and that cannot be honoured. To
// ignore one would give a wrong answer, so each is a 400 unless its value switches it off. A field
// that the route has read already is left alone.
#pragma once

#include "host/server/base/members.hpp"

namespace tenon::server {

void refuse_unsupported_sampling(Members& body);

/// Those that shape the prompt or the reply.
void refuse_unsupported_features(Members& body);

/// Those of embeddings.
void refuse_unsupported_pooling(Members& body);

}  // namespace tenon::server
