#pragma once

#include "host/server/base/json.hpp"
#include "host/server/jobs/dialect.hpp"

namespace tenon::server::openai {

Call read_chat(const Field& body);
Call read_completion(const Field& body);
Call read_response(const Field& body);
Call read_input_token_count(const Field& body);
Call read_embedding(const Field& body);

// What chats and responses share.

Role read_role(const Field& field);

/// A `response_format`, or a response's `text.format`. It may be absent.
void read_format(const Field& field, api::ReplyOptions& reply);

}  // namespace tenon::server::openai
