#pragma once

#include <cstddef>

#include <tenon/plugin/kernel.hpp>

#include "vector.hpp"

namespace tenon::cpu {

/// An array in a kernel's workspace, or one such array for each thread.
template <class Element>
struct Region {
  size_t offset = 0;
  size_t thread_bytes = 0;  ///< 0 if the team shares it.

  Element* in(const plugin::Call& call) const {
    return reinterpret_cast<Element*>(call.workspace + offset + call.team.index * thread_bytes);
  }
};

/// A kernel that divides its workspace into regions, which share no cache line.
class RegionKernel : public plugin::Kernel {
 public:
  explicit RegionKernel(size_t threads) : threads_(threads) {}

  size_t workspace_bytes() const final { return bytes_; }

 protected:
  template <class Element>
  Region<Element> shared(size_t count) {
    const Region<Element> region{bytes_};
    bytes_ += round_up(count * sizeof(Element), cache_line);
    return region;
  }

  template <class Element>
  Region<Element> per_thread(size_t count) {
    const Region<Element> region{bytes_, round_up(count * sizeof(Element), cache_line)};
    bytes_ += threads_ * region.thread_bytes;
    return region;
  }

 private:
  size_t threads_;
  size_t bytes_ = 0;
};

}  // namespace tenon::cpu
