#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include <fmt/core.h>

#include "host/cli/commands.hpp"
#include "host/cli/file_tools.hpp"
#include "host/cli/interrupt.hpp"

namespace tenon::cli {
namespace {

/// A step holds all its rows of logits in memory, and a larger one would give the same bits.
constexpr uint32_t default_chunk = 512;

/// Format 1.0: a magic string, a 16-bit length, and a Python dict padded to a multiple of 64.
std::string npy_header(size_t rows, size_t columns) {
  static_assert(std::endian::native == std::endian::little);
  constexpr char length = 128 - 10;
  const std::string fields =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {})}}", rows, columns);
  return std::string{'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, length, 0} +
         fmt::format("{:<{}}\n", fields, length - 1);
}

}  // namespace

void logits(const LogitsOptions& options, Console& console) {
  catch_termination();
  OutputFile file(options.out);
  const size_t rows = std::min<size_t>(options.chunk.value_or(default_chunk), options.ids.size());
  const ModelSession loaded(options.model, console,
                            {{"step_rows", std::to_string(rows), "--chunk"}, no_draft_model});
  refuse_to_overwrite(file, loaded);

  file.write(npy_header(options.ids.size(), loaded.info.vocabulary));
  std::optional<uint32_t> first_bad;
  const auto write_row = [&](uint32_t position, std::span<const float> row) {
    if (!first_bad && !std::ranges::all_of(row, [](float x) { return std::isfinite(x); })) {
      first_bad = position;
    }
    file.write({reinterpret_cast<const char*>(row.data()), row.size_bytes()});
    return true;
  };
  wait(request_logits(loaded.model, options.ids, {.on_logits = write_row}));
  file.commit();
  if (first_bad) {
    console.log().warn(
        "the logits at position {} are not all finite: the weights are damaged, or a value "
        "overflowed (--kv-type f32 holds larger ones)",
        *first_bad);
  }
}

}  // namespace tenon::cli
