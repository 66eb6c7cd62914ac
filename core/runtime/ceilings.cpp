#include "core/runtime/ceilings.hpp"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <memory>

#include <sys/mman.h>

#include "core/runtime/peak_loops.hpp"
#include "core/runtime/thread_pool.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

constexpr size_t huge_page = size_t{2} << 20;

/// The shortest of several runs of `body(member)` on all threads at once.
template <class Body>
double best_seconds(ThreadPool& threads, const Body& body) {
  double best = std::numeric_limits<double>::infinity();
  threads.run([&](const tenon_team& team) {
    for (int run = 0; run < 5; ++run) {
      // The clock starts before any member may, so that a late start cannot shorten the time.
      const auto start = std::chrono::steady_clock::now();
      team.barrier(&team);
      body(team.index);
      team.barrier(&team);
      const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
      if (team.index == 0) best = std::min(best, time.count());
    }
  });
  return best;
}

double bytes_per_second(ThreadPool& threads) {
  // Far more than any cache holds, in whole huge pages for each thread.
  const size_t share = std::max<size_t>(512 / threads.size(), 16) * huge_page;
  const size_t bytes = share * threads.size();
  const std::unique_ptr<std::byte, void (*)(void*)> memory(
      static_cast<std::byte*>(std::aligned_alloc(huge_page, bytes)), std::free);
  if (!memory) {
    fail(ErrorKind::out_of_memory, "cannot allocate {} MiB to measure bandwidth", bytes >> 20);
  }
#ifdef MADV_HUGEPAGE
  madvise(memory.get(), bytes, MADV_HUGEPAGE);
#endif
  // A page lands on the NUMA node of the thread that first touches it.
  threads.run(
      [&](const tenon_team& team) { std::memset(memory.get() + team.index * share, 1, share); });

  double best = 0;
  // Several distant streams may keep more cache misses in flight than one does.
  for (const size_t streams : {1, 2, 4, 8}) {
    const auto read = [&](uint32_t member) {
      read_at_peak(memory.get() + member * share, share, streams);
    };
    best = std::max(best, static_cast<double>(bytes) / best_seconds(threads, read));
  }
  return best;
}

/// Threads claim small chunks from a shared counter, so that slow cores do not set the pace.
double multiply_adds_per_second(ThreadPool& threads, MultiplyLoop loop) {
  constexpr uint32_t rounds = 100'000;
  const uint32_t chunks = 100 * threads.size();
  std::atomic<uint32_t> taken = 0;
  const double seconds = best_seconds(threads, [&](uint32_t /*member*/) {
    // Each thread's last claim fails, so a run advances the counter by chunks + threads.
    while (taken++ % (chunks + threads.size()) < chunks) loop.run(rounds);
  });
  return loop.multiply_adds_per_round * rounds * chunks / seconds;
}

}  // namespace

Ceilings measure_ceilings(ThreadPool& threads) {
  return {.bytes_per_s = bytes_per_second(threads),
          .int8_multiply_adds_per_s = multiply_adds_per_second(threads, int8_peak_loop()),
          .f32_multiply_adds_per_s = multiply_adds_per_second(threads, f32_peak_loop())};
}

}  // namespace tenon
