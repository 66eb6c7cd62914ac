#pragma once

#include <tenon/tenon.h>

#include "host/server/base/event_loop.hpp"

namespace tenon::server {

/// The workers, in lanes by a task's cost. Tasks cannot be preempted, so a small one is safe only
/// in a lane that no costly one enters. The costly lanes have one thread each, which bounds their
/// memory and their share of the cores. A cost is the bytes of text that take as long to tokenize.
class Lanes {
 public:
  explicit Lanes(EventLoop& loop)
      : small_(loop, 2),
        medium_(loop, 1, Workers::Priority::low),
        schemas_(loop, 1, Workers::Priority::low),
        bulk_(loop, 1, Workers::Priority::low, Workers::Heap::trim),
        images_(loop, 2, Workers::Priority::low, Workers::Heap::trim),
        videos_(loop, 1, Workers::Priority::low, Workers::Heap::trim) {}

  /// `media` are the TENON_MEDIA_ kinds that the work decodes, whose cost their bytes do not tell.
  void run(Callback work, Workers::Then then, WorkLabel label, uint64_t media = 0) {
    if (media != 0) {
      Workers& lane = (media & TENON_MEDIA_VIDEO) != 0 ? videos_ : images_;
      return lane.run(std::move(work), std::move(then), label);
    }
    Workers& lane = label.cost <= small_cost ? small_ : label.cost <= bulk_cost ? medium_ : bulk_;
    lane.run(std::move(work), std::move(then), label);
  }

  /// The cost of compiling a schema is only a guess, so it never shares a lane with small texts.
  void compile(Callback work, Workers::Then then, WorkLabel label) {
    (label.cost <= bulk_cost ? schemas_ : bulk_).run(std::move(work), std::move(then), label);
  }

 private:
  static constexpr uint64_t small_cost = 16 << 10;
  static constexpr uint64_t bulk_cost = 256 << 10;

  Workers small_;
  Workers medium_;
  Workers schemas_;
  Workers bulk_;
  Workers images_;
  Workers videos_;
};

}  // namespace tenon::server
