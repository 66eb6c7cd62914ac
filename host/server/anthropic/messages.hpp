// Anthropic's Messages API.
#pragma once

#include "host/server/jobs/dialect.hpp"

namespace tenon::server::anthropic {

Call read_messages(const Field& body);
Call read_token_count(const Field& body);

std::unique_ptr<ReplyWriter> make_message_writer(bool shows_reasoning, bool is_prewarm);
std::unique_ptr<ReplyWriter> make_count_writer();

Refusal refuse(const ApiError& error);

}  // namespace tenon::server::anthropic
