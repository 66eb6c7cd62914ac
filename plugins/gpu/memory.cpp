#include "memory.hpp"

#include <algorithm>
#include <string>

namespace tenon::gpu {
namespace {

/// Left to the driver, for its graphs and for rounding.
constexpr uint64_t driver_reserve = uint64_t{256} << 20;

constexpr uint64_t largest_slab = uint64_t{256} << 20;
constexpr size_t open_slabs = 8;

std::string size_text(uint64_t bytes) {
  return bytes < 10 << 20 ? std::to_string(bytes >> 10) + " KiB"
                          : std::to_string(bytes >> 20) + " MiB";
}

/// A device allocation, which counts against a budget while it lives.
class Block {
 public:
  Block(Memory& memory, Budget& budget, uint64_t bytes)
      : address(memory.driver()->allocate(bytes)), memory_(memory), budget_(budget), bytes_(bytes) {
    budget_.used += bytes_;
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() {
    memory_.driver()->release(address);
    budget_.used -= bytes_;
  }

  const Address address;

 private:
  Memory& memory_;
  Budget& budget_;
  uint64_t bytes_;
};

}  // namespace

uint64_t Memory::available() {
  const uint64_t free = driver()->free_bytes();
  return std::min(free - std::min(free, driver_reserve),
                  budget_.limit - std::min(budget_.limit, budget_.used.load()));
}

Allocation Memory::allocate(uint64_t bytes) {
  if (bytes == 0) return {};
  const std::scoped_lock one_at_a_time(budget_.mutex);
  if (const uint64_t left = available(); bytes > left) {
    throw plugin::Failure(TENON_CODE_OUT_OF_MEMORY,
                          "it needs " + size_text(bytes) + " more of the GPU's memory, but only " +
                              size_text(left) + " is left within its budget");
  }
  const auto block = std::make_shared<Block>(*this, budget_, bytes);
  return {block->address, bytes, block};
}

Allocation Memory::allocate_constant(uint64_t bytes) {
  bytes = aligned(bytes);
  for (Slab& slab : slabs_) {
    const std::shared_ptr<Allocation> whole = slab.whole.lock();
    if (!whole || whole->bytes() - slab.used < bytes) continue;
    slab.used += bytes;
    return {whole->address() + slab.used - bytes, bytes, whole};
  }
  // A slab is a multiple of this request, since a model's weights come in few sizes.
  const uint64_t wanted = std::min({constant_bytes_ / 64, largest_slab, available()});
  const auto whole =
      std::make_shared<Allocation>(allocate(std::max(wanted / bytes, uint64_t{1}) * bytes));
  constant_bytes_ += whole->bytes();
  if (whole->bytes() > bytes) {
    if (slabs_.size() == open_slabs) slabs_.erase(slabs_.begin());
    slabs_.push_back({whole, bytes});
  }
  return {whole->address(), bytes, whole};
}

void Memory::reserve_scratch(uint64_t bytes) {
  if (bytes <= scratch_.bytes()) return;
  // Free the old scratch first, so that both need not fit. If allocating fails, the next run
  // retries.
  scratch_ = {};
  note_move();
  scratch_ = allocate(bytes);
}

}  // namespace tenon::gpu
