// The two ceilings of this machine for quantized inference: how fast its cores can read memory,
// which bounds decode, and how fast they can multiply-add 8-bit integers, which bounds prefill.

#include <charconv>
#include <exception>
#include <string_view>

#include <fmt/core.h>

#include "core/runtime/ceilings.hpp"
#include "core/runtime/thread_pool.hpp"

int main(int argc, char** argv) try {
  const std::string_view text = argc == 2 ? argv[1] : "";
  uint32_t threads = 0;
  if (std::from_chars(text.begin(), text.end(), threads).ptr != text.end() || threads == 0) {
    fmt::print(stderr, "usage: roofline THREADS\n");
    return 2;
  }
  tenon::ThreadPool pool(threads);
  const tenon::Ceilings ceilings = tenon::measure_ceilings(pool);
  fmt::print("{{\"bytes_per_s\": {:.4g}, \"multiply_adds_per_s\": {:.4g}}}\n", ceilings.bytes_per_s,
             ceilings.int8_multiply_adds_per_s);
} catch (const std::exception& error) {
  fmt::print(stderr, "roofline: {}\n", error.what());
  return 1;
}
