#include "core/runtime/weight_streaming.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <vector>

#include "core/support/error.hpp"

namespace tenon {
namespace {

/// Small enough that a slab is still in the CPU cache when it is repacked.
constexpr size_t slab_bytes = size_t{256} << 10;

/// A thread takes this many slabs in a row, which is more than a huge page holds.
constexpr size_t slabs_per_claim = 16;

/// The thread pool is released between rounds, so that other models keep running during a load.
constexpr size_t claims_per_round = 8;

struct Slab {
  const WeightTransfer* transfer;
  uint32_t first_row;
  uint32_t rows;

  size_t bytes() const { return rows * transfer->tensor->row_bytes(); }
};

std::vector<Slab> cut_into_slabs(std::span<const WeightTransfer> transfers) {
  std::vector<Slab> slabs;
  for (const WeightTransfer& transfer : transfers) {
    const Tensor& tensor = *transfer.tensor;
    const size_t granules = slab_bytes / tensor.row_bytes() / transfer.row_granule;
    const size_t rows = std::max<size_t>(granules, 1) * transfer.row_granule;
    for (size_t first = 0; first < tensor.rows; first += rows) {
      slabs.push_back({&transfer, static_cast<uint32_t>(first),
                       static_cast<uint32_t>(std::min(rows, tensor.rows - first))});
    }
  }
  return slabs;
}

uint64_t total_bytes(std::span<const Slab> slabs) {
  uint64_t bytes = 0;
  for (const Slab& slab : slabs) bytes += slab.bytes();
  return bytes;
}

void pack(const Slab& slab, std::vector<std::byte>& buffer) {
  const WeightTransfer& transfer = *slab.transfer;
  if (buffer.size() < slab.bytes()) buffer.resize(slab.bytes());
  transfer.tensor->read(slab.first_row, std::span(buffer).first(slab.bytes()));
  transfer.device->write_weight(transfer.weight, slab.first_row, slab.rows, buffer.data());
}

/// Up to `count` slabs, from `first` on.
std::span<const Slab> part(std::span<const Slab> slabs, size_t first, size_t count) {
  return slabs.subspan(first, std::min(count, slabs.size() - first));
}

/// The even claims go first, and then the odd ones. Neighbours share a huge page, and if two
/// threads first touched it at once, the system would clear one for each.
std::span<const Slab> claim_at(std::span<const Slab> round, size_t turn) {
  const size_t claims = (round.size() + slabs_per_claim - 1) / slabs_per_claim;
  if (turn >= claims) return {};
  const size_t even = (claims + 1) / 2;
  const size_t index = turn < even ? 2 * turn : 2 * (turn - even) + 1;
  return part(round, index * slabs_per_claim, slabs_per_claim);
}

}  // namespace

Owned<tenon_weight> borrow_weight(Device& device, const tenon_weight_desc& desc,
                                  const Tensor& tensor, WeightMode mode) {
  const bool is_matrix = (desc.uses & ~uint32_t{TENON_USE_PRODUCT | TENON_USE_LOOKUP}) == 0;
  if (mode != WeightMode::mapped || !is_matrix || !tensor.read.can_map()) return {nullptr, nullptr};
  return device.borrow_weight(desc, tensor.read.map());
}

void stream_weights(std::span<const WeightTransfer> transfers, ThreadPool& threads,
                    const LoadProgress& progress) {
  const std::vector<Slab> slabs = cut_into_slabs(transfers);
  const uint64_t total = total_bytes(slabs);
  const size_t round_size = threads.size() * claims_per_round * slabs_per_claim;
  std::vector<std::vector<std::byte>> buffers(threads.size());
  std::vector<std::exception_ptr> failures(threads.size());

  uint64_t done = 0;
  for (size_t begin = 0; begin < slabs.size(); begin += round_size) {
    const std::span<const Slab> round = part(slabs, begin, round_size);
    std::atomic<size_t> next = 0;
    threads.run([&](const tenon_team& team) {
      try {
        for (std::span<const Slab> claim; !(claim = claim_at(round, next++)).empty();) {
          for (const Slab& slab : claim) pack(slab, buffers[team.index]);
        }
      } catch (...) {
        failures[team.index] = std::current_exception();
      }
    });
    for (const std::exception_ptr& failure : failures) {
      if (failure) std::rethrow_exception(failure);
    }
    done += total_bytes(round);
    if (progress && !progress(done, total)) fail(ErrorKind::cancelled, "loading was cancelled");
  }
}

}  // namespace tenon
