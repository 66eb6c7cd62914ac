#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "host/server/jobs/prompt.hpp"

namespace tenon::server {

/// The prompt of a chat without its oldest turns: as few are dropped as leaves room for a reply.
/// System messages, the user's last message and the last round of tool calls always stay, and a
/// call goes only with its results. So the prompt may still be too long.
Prompt truncate_chat(const Chat& chat, uint32_t context, std::optional<uint64_t> max_tokens,
                     const std::function<Prompt(Chat)>& tokenize);

}  // namespace tenon::server
