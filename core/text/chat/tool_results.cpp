#include "core/text/chat/tool_results.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <utility>

namespace tenon::chat {
namespace {

/// For a call that was left unanswered, so that the next result is not taken for its own.
constexpr const char* no_result = "(no result)";

/// Where a call is: the index of its message, and its place among that message's calls.
using CallPlace = std::pair<size_t, size_t>;

class Binder {
 public:
  void add(Message message, bool may_bind) {
    if (message.role == Role::tool) {
      if (const auto place = may_bind ? find_call(message) : std::nullopt) {
        if (const auto found = results_.find(*place); found != results_.end()) {
          return found->second.append(std::move(message));
        }
        results_.emplace(*place, std::move(message));
        return;
      }
    }
    // Some clients send each call of one turn as a message of its own.
    const bool continues_turn = message.role == Role::assistant && !turns_.empty() &&
                                !turns_.back().calls.empty() && !has_results(turns_.size() - 1);
    const size_t known = continues_turn ? turns_.back().calls.size() : 0;
    continues_turn ? turns_.back().append(std::move(message))
                   : turns_.push_back(std::move(message));
    index_calls(known);
  }

  Messages finish() {
    Messages bound;
    for (size_t turn = 0; turn < turns_.size(); ++turn) {
      give_ids(turn);
      const std::vector<ToolCall> calls = turns_[turn].calls;
      bound.push_back(std::move(turns_[turn]));
      if (turn + 1 == turns_.size() && !has_results(turn)) break;
      for (size_t i = 0; i < calls.size(); ++i) {
        const auto found = results_.find({turn, i});
        Message& result =
            bound.emplace_back(found != results_.end() ? std::move(found->second)
                                                       : Message::of(Role::tool, no_result));
        result.call_id = calls[i].id;
        result.name = calls[i].name;
      }
    }
    return bound;
  }

 private:
  /// Ids may start again in each turn, so a later turn's calls replace those of an earlier one.
  void index_calls(size_t from) {
    const size_t turn = turns_.size() - 1;
    const std::vector<ToolCall>& calls = turns_[turn].calls;
    for (size_t i = from; i < calls.size(); ++i) {
      for (const std::string& key : {"id " + calls[i].id, "name " + calls[i].name, std::string()}) {
        std::deque<CallPlace>& places = calls_[key];
        if (!places.empty() && places.front().first != turn) places.clear();
        places.emplace_back(turn, i);
      }
    }
  }

  /// By its id; without one, by its function's name, or else by its position.
  std::optional<CallPlace> find_call(const Message& result) {
    const bool has_id = !result.call_id.empty();
    auto found = calls_.find(has_id        ? "id " + result.call_id
                             : result.name ? "name " + *result.name
                                           : "");
    // Calls that came without ids cannot be told by one.
    if (found == calls_.end() && has_id) found = calls_.find("id ");
    if (found == calls_.end()) return std::nullopt;
    std::deque<CallPlace>& places = found->second;
    while (places.size() > 1 && results_.contains(places.front())) places.pop_front();
    const bool is_named = has_id && found->first != "id ";
    if (!is_named && results_.contains(places.front())) return std::nullopt;
    return places.front();
  }

  bool has_results(size_t turn) const {
    const auto first = results_.lower_bound({turn, 0});
    return first != results_.end() && first->first.first == turn;
  }

  void give_ids(size_t turn) {
    std::set<std::string> ids;
    for (ToolCall& call : turns_[turn].calls) {
      while (call.id.empty() || !ids.insert(call.id).second)
        call.id = fmt::format("call_{}", next_id_++);
    }
  }

  Messages turns_;
  std::map<std::string, std::deque<CallPlace>> calls_;
  std::map<CallPlace, Message> results_;
  size_t next_id_ = 0;
};

}  // namespace

Messages bind_results(Messages messages) {
  // Results that end a history stay there if the assistant has answered since it called. Moved up,
  // they would leave nothing to reply to.
  size_t tail = messages.size();
  while (tail > 0 && messages[tail - 1].role == Role::tool) --tail;
  const auto is_answer = [&](size_t at) {
    return messages[at].role == Role::assistant && messages[at].calls.empty();
  };
  size_t before = tail;
  while (before > 0 && is_answer(before - 1)) --before;
  const bool is_late = before < tail && (before == 0 || messages[before - 1].calls.empty());

  Binder binder;
  for (size_t i = 0; i < messages.size(); ++i)
    binder.add(std::move(messages[i]), i < tail || !is_late);
  return binder.finish();
}

size_t count_results(const Messages& messages, size_t turn) {
  const bool is_answered = turn + 1 < messages.size();
  return is_answered ? messages[turn].calls.size() : 0;
}

}  // namespace tenon::chat
