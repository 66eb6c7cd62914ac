#include "host/server/jobs/truncation.hpp"

#include <algorithm>
#include <utility>

namespace tenon::server {
namespace {

/// For each message, how many of the newest turns must be kept for it to stay. Before the user's
/// last message a turn begins at each of the user's, and after it at each of the assistant's.
std::vector<size_t> ages_of(const std::vector<ChatMessage>& messages) {
  std::vector<size_t> ages(messages.size());
  size_t age = 0;
  Role opener = Role::assistant;
  for (size_t i = messages.size(); i-- > 0;) {
    const Role role = messages[i].role;
    if (role == Role::system) continue;
    if (role == Role::user && opener == Role::assistant) {
      opener = Role::user;
      age = std::max<size_t>(age, 1);
      continue;
    }
    ages[i] = age;
    if (role == opener) ++age;
  }
  return ages;
}

}  // namespace

Prompt truncate_chat(const Chat& chat, uint32_t context, std::optional<uint64_t> max_tokens,
                     const std::function<Prompt(Chat)>& tokenize) {
  const size_t room = context - std::min<uint64_t>(max_tokens.value_or(context / 4), context / 2);
  const std::vector<size_t> ages = ages_of(chat.messages);
  const auto keep = [&](size_t turns) {
    Chat kept = chat;
    kept.messages.clear();
    for (size_t i = 0; i < ages.size(); ++i) {
      if (ages[i] <= turns) kept.messages.push_back(chat.messages[i]);
    }
    return tokenize(std::move(kept));
  };

  // An exponential search from the newest turn, so that no trial is much longer than the context.
  Prompt best = keep(0);
  size_t fitting = 0;
  size_t too_many = best.tokens.size() < room ? std::ranges::max(ages) : 0;
  while (fitting + 1 < too_many) {
    const size_t turns = std::min(2 * fitting + 1, (fitting + too_many) / 2);
    Prompt prompt = keep(turns);
    if (prompt.tokens.size() > room) {
      too_many = turns;
    } else {
      fitting = turns;
      best = std::move(prompt);
    }
  }
  return best;
}

}  // namespace tenon::server
