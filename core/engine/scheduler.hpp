#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "core/engine/model.hpp"
#include "core/engine/page_cache.hpp"
#include "core/engine/sequence.hpp"

namespace tenon {

/// Decides which rows each step computes: replies that are under way first, then prompts, in
/// chunks, as far as the step has room. When pages run out, the newest sequence gives up its own
/// and is computed again later, with the same bits. One thread at a time may use it.
class Scheduler {
 public:
  explicit Scheduler(Model& model);

  void add(std::shared_ptr<Sequence> sequence) { waiting_.push_back(std::move(sequence)); }
  bool idle() const { return waiting_.empty() && running_.empty(); }

  /// Runs one step. A failure goes to the requests that it concerns.
  void step();

  /// Finishes every sequence as `cancelled`.
  void cancel_all();

  const PageCache& pages() const { return pages_; }

 private:
  void retire();
  void schedule();
  bool make_room(Sequence& keeper);
  bool admit();
  void deliver(std::span<float> logits);

  Model& model_;
  PageCache pages_;
  std::deque<std::shared_ptr<Sequence>> waiting_;
  std::vector<std::shared_ptr<Sequence>> running_;  ///< Oldest first.
  std::vector<Chunk> chunks_;                       ///< Of the first running sequences.
};

}  // namespace tenon
