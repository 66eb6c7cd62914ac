#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include <sys/mman.h>

#include <tenon/plugin/failure.hpp>

namespace tenon::plugin {

/// An anonymous mmap: zeroed, committed only when touched, and all returned when it is destroyed.
class HostMemory {
 public:
  /// Huge pages spare the TLB when memory is streamed, but are committed 2 MiB at a time.
  enum class Pages { small, huge };

  HostMemory() = default;
  explicit HostMemory(size_t bytes, Pages pages = Pages::small) : size_(bytes) {
    if (bytes == 0) return;
    const bool huge = pages == Pages::huge && bytes >= huge_page;
    mapped_ = bytes + (huge ? huge_page : 0);
    mapping_ = mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping_ == MAP_FAILED) {
      throw Failure(TENON_CODE_OUT_OF_MEMORY,
                    "cannot allocate " + std::to_string(bytes >> 20) + " MiB of memory");
    }
    data_ = static_cast<std::byte*>(mapping_);
    if (!huge) return;
    data_ += -reinterpret_cast<uintptr_t>(data_) % huge_page;
#ifdef MADV_HUGEPAGE
    madvise(data_, bytes / huge_page * huge_page, MADV_HUGEPAGE);
#endif
  }
  HostMemory(HostMemory&& other) noexcept { swap(other); }
  HostMemory& operator=(HostMemory&& other) noexcept {
    swap(other);
    return *this;
  }
  ~HostMemory() {
    if (mapping_ != nullptr) munmap(mapping_, mapped_);
  }

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  static constexpr size_t huge_page = size_t{2} << 20;

  void swap(HostMemory& other) noexcept {
    std::swap(mapping_, other.mapping_);
    std::swap(mapped_, other.mapped_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  void* mapping_ = nullptr;
  size_t mapped_ = 0;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace tenon::plugin
