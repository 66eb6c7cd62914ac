// The two ceilings of this machine for quantized inference: how fast its cores can read memory,
// which bounds decode, and how fast they can multiply-add 8-bit integers, which bounds prefill.

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <memory>
#include <string_view>
#include <thread>
#include <vector>

#include <fmt/core.h>
#include <immintrin.h>
#include <sys/mman.h>

#ifndef __AVX2__
#error "roofline measures CPUs with AVX2"
#endif

namespace {

constexpr size_t huge_page = size_t{2} << 20;
constexpr size_t cache_line = 64;

/// The shortest of several runs of `work(thread)` on all threads at once.
template <class Work>
double best_seconds(int threads, const Work& work) {
  double best = std::numeric_limits<double>::infinity();
  for (int run = 0; run < 5; ++run) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::jthread> team;
    team.reserve(threads);
    for (int thread = 0; thread < threads; ++thread) team.emplace_back(work, thread);
    team.clear();
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    best = std::min(best, time.count());
  }
  return best;
}

/// Several distant streams keep more cache misses in flight than one does.
void read_all(const char* data, size_t bytes, size_t streams) {
  const size_t each = bytes / streams;
  __m256i sum = _mm256_setzero_si256();
  for (size_t at = 0; at < each; at += cache_line) {
    for (size_t stream = 0; stream < streams; ++stream) {
      const auto* line = reinterpret_cast<const __m256i*>(data + stream * each + at);
      sum = _mm256_add_epi32(sum, _mm256_xor_si256(line[0], line[1]));
    }
  }
  asm volatile("" : : "x"(sum));
}

/// Zero if there is not enough memory.
double bytes_per_second(int threads) {
  // Far more than any cache holds, in whole huge pages for each thread.
  const size_t share = std::max<size_t>(1024 / threads, 64) * huge_page;
  const size_t bytes = share * threads;
  const std::unique_ptr<char, decltype(&std::free)> data(
      static_cast<char*>(std::aligned_alloc(huge_page, bytes)), &std::free);
  if (!data) return 0;
  madvise(data.get(), bytes, MADV_HUGEPAGE);
  std::memset(data.get(), 1, bytes);

  double best = 0;
  for (const size_t streams : {1, 2, 4, 8}) {
    const auto read = [&](int thread) { read_all(data.get() + thread * share, share, streams); };
    best = std::max(best, bytes / best_seconds(threads, read));
  }
  return best;
}

#if defined(__AVX512VNNI__)
#define DOT(n) "vpdpbusd %%zmm14, %%zmm15, %%zmm" #n "\n"
constexpr double products_per_dot = 64;
#elif defined(__AVXVNNI__)
#define DOT(n) "%{vex%} vpdpbusd %%ymm14, %%ymm15, %%ymm" #n "\n"
constexpr double products_per_dot = 32;
#else
#define DOT(n) "vpmaddubsw %%ymm14, %%ymm15, %%ymm13\nvpaddw %%ymm13, %%ymm" #n ", %%ymm" #n "\n"
constexpr double products_per_dot = 32;
#endif

/// Twelve independent sums hide the instructions' latency.
double multiply_adds_per_second(int threads) {
  constexpr int rounds = 50'000'000;
  const auto multiply = [](int /*thread*/) {
    for (int round = 0; round < rounds; ++round) {
      asm volatile(DOT(0) DOT(1) DOT(2) DOT(3) DOT(4) DOT(5) DOT(6) DOT(7) DOT(8) DOT(9) DOT(10)
                       DOT(11)
                   :
                   :
                   : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
                     "xmm10", "xmm11", "xmm13");
    }
  };
  return products_per_dot * 12 * rounds * threads / best_seconds(threads, multiply);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view text = argc == 2 ? argv[1] : "";
  int threads = 0;
  if (std::from_chars(text.begin(), text.end(), threads).ptr != text.end() || threads < 1) {
    fmt::print(stderr, "usage: roofline THREADS\n");
    return 2;
  }
  const double read = bytes_per_second(threads);
  if (read == 0) {
    fmt::print(stderr, "roofline: out of memory\n");
    return 1;
  }
  fmt::print("{{\"bytes_per_s\": {:.4g}, \"multiply_adds_per_s\": {:.4g}}}\n", read,
             multiply_adds_per_second(threads));
}
