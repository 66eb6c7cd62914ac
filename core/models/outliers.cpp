#include "core/models/outliers.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/graph/float_rows.hpp"

namespace tenon {
namespace {

/// In GPT-2, 11 gains are over four times the median.
constexpr uint32_t most_outliers = 16;

std::vector<uint32_t> outlier_columns(const Tensor& gain) {
  const std::vector<float> gains = read_floats(gain);
  std::vector<uint32_t> columns(gains.size());
  std::iota(columns.begin(), columns.end(), 0);
  std::ranges::sort(columns, {}, [&](uint32_t column) {
    return std::pair(std::isnan(gains[column]) ? 0 : -std::abs(gains[column]), column);
  });
  columns.resize(std::min(most_outliers, gain.columns));
  return columns;
}

}  // namespace

OutlierSplit split_outliers(const Tensor& weight, const Tensor& gain) {
  const uint32_t count = std::min(most_outliers, gain.columns);
  const auto mask = [gain] {
    std::vector<float> values(gain.columns, 1);
    for (const uint32_t column : outlier_columns(gain)) values[column] = 0;
    return values;
  };
  const auto selector = [gain, count] {
    std::vector<float> values(size_t{count} * gain.columns);
    size_t row = 0;
    for (const uint32_t column : outlier_columns(gain)) values[row++ * gain.columns + column] = 1;
    return values;
  };
  const auto read_columns = [weight, gain](size_t first_row, std::span<std::byte> out) {
    constexpr size_t rows_at_once = 256;
    const std::vector<uint32_t> columns = outlier_columns(gain);
    const size_t rows = out.size() / sizeof(float) / columns.size();
    std::vector<float> values;
    for (size_t done = 0; done < rows; done += rows_at_once) {
      const std::vector<float> slab =
          float_rows(weight, first_row + done, std::min(rows_at_once, rows - done));
      for (size_t row = 0; row < slab.size(); row += weight.columns) {
        for (const uint32_t column : columns) values.push_back(slab[row + column]);
      }
    }
    std::ranges::copy(std::as_bytes(std::span(values)), out.begin());
  };
  return {computed_tensor("outlier_mask", 1, gain.columns, mask),
          computed_tensor("outlier_selector", count, gain.columns, selector),
          as_halves({"outlier_columns", &f32_encoding(), weight.rows, count, read_columns})};
}

}  // namespace tenon
