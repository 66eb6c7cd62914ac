#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "host/server/models/chat_format.hpp"

namespace tenon::server {

/// The prompt of a chat without its oldest turns: as few are dropped as leaves room for a reply.
/// System messages, the user's last message and the last round of tool calls always stay, and a
/// call goes only with its results. So the prompt may still be too long.
std::vector<api::Token> truncate_chat(const Chat& chat, uint32_t context,
                                      std::optional<uint64_t> max_tokens,
                                      const std::function<std::vector<api::Token>(Chat)>& tokenize);

}  // namespace tenon::server
