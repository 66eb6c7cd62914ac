#include "core/engine/page_pool.hpp"

#include <utility>

namespace tenon {

uint32_t PagePool::take() {
  uint32_t id = 0;
  if (!blank_.empty()) {
    id = blank_.back();
    blank_.pop_back();
  } else if (pages_.size() < limit_) {
    id = static_cast<uint32_t>(pages_.size());
    pages_.emplace_back();
  } else {
    id = idle_.front();
    idle_.pop_front();
    PrefixTree::Node* node = std::exchange(pages_[id].node, nullptr);
    node->pages[group_] = no_page;
    tree_.release(node);
  }
  pages_[id].holders = 1;
  return id;
}

void PagePool::hold(uint32_t id) {
  if (pages_[id].holders++ == 0) idle_.erase(pages_[id].idle_place);
}

void PagePool::drop(uint32_t id) {
  Page& page = pages_[id];
  if (--page.holders > 0) return;
  if (page.node != nullptr) {
    page.idle_place = idle_.insert(idle_.end(), id);
  } else {
    blank_.push_back(id);
  }
}

uint32_t PagePool::publish(uint32_t id, PrefixTree::Node* node) {
  uint32_t& cached = node->pages[group_];
  if (cached == no_page) {
    cached = id;
    pages_[id].node = node;
    PrefixTree::retain(node);
  } else if (cached != id) {
    hold(cached);
    drop(id);
  }
  return cached;
}

PageCounts PagePool::counts() const {
  const auto touched = static_cast<uint32_t>(pages_.size());
  const auto cached = static_cast<uint32_t>(idle_.size());
  const auto blank = static_cast<uint32_t>(blank_.size());
  return {.held = touched - cached - blank, .cached = cached, .touched = touched};
}

}  // namespace tenon
