#include "options.hpp"

#include <charconv>
#include <string>
#include <string_view>

namespace tenon::cpu {
namespace {

/// The GEMV takes the rows of one batch.
constexpr uint32_t min_tile_rows = 32;

[[noreturn]] void reject(const std::string& reason) {
  throw plugin::Failure(TENON_CODE_INVALID, reason);
}

ReadPattern read_pattern(std::string_view text) {
  if (text == "long-runs") return ReadPattern::long_runs;
  if (text == "short-runs") return ReadPattern::short_runs;
  if (text == "in-order") return ReadPattern::in_order;
  reject("prefetch must be long-runs, short-runs or in-order, not '" + std::string(text) + "'");
}

uint32_t read_tile_rows(const std::string& text) {
  uint32_t rows = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, rows).ptr != end || rows < min_tile_rows ||
      rows > max_batch_rows) {
    reject("tile_rows must be from " + std::to_string(min_tile_rows) + " to " +
           std::to_string(max_batch_rows) + ", not '" + text + "'");
  }
  return rows;
}

}  // namespace

Options read_options(plugin::Options given) {
  Options options;
  for (const tenon_option& option : given) {
    const std::string key = option.key;
    if (key == "prefetch") {
      options.prefetch = read_pattern(option.value);
    } else if (key == "tile_rows") {
      options.tile_rows = read_tile_rows(option.value);
    } else {
      reject("unknown option '" + key + "': there are prefetch and tile_rows");
    }
  }
  return options;
}

}  // namespace tenon::cpu
