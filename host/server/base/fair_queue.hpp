#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>

namespace tenon::server {

/// Whose a task is, and its expected cost, in any one unit.
struct WorkLabel {
  size_t client = 0;
  uint64_t cost = 0;
};

/// Clients are served round robin, and each one's tasks by weighted fair queueing: in the order in
/// which they would finish if all ran at once. So a cheap task overtakes costly ones, but none
/// starves. Tasks of no cost are served in order.
template <class Item>
class FairQueue {
 public:
  void push(WorkLabel label, Item task) {
    Client& client = clients_[label.client];
    client.tasks.emplace(client.virtual_time + label.cost, Entry{label.cost, std::move(task)});
  }

  /// It must not be empty.
  Item pop() {
    auto turn = clients_.upper_bound(last_served_);
    if (turn == clients_.end()) turn = clients_.begin();
    last_served_ = turn->first;
    Client& client = turn->second;
    const size_t sharers = client.tasks.size();
    Entry entry = std::move(client.tasks.extract(client.tasks.begin()).mapped());
    client.virtual_time += entry.cost / sharers;
    if (client.tasks.empty()) clients_.erase(turn);
    return std::move(entry.task);
  }

 private:
  struct Entry {
    uint64_t cost;
    Item task;
  };

  struct Client {
    uint64_t virtual_time = 0;
    std::multimap<uint64_t, Entry> tasks;  ///< By virtual finish time.
  };

  std::map<size_t, Client> clients_;  ///< Those with tasks.
  size_t last_served_ = 0;
};

}  // namespace tenon::server
