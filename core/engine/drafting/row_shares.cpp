#include "core/engine/drafting/row_shares.hpp"

#include <algorithm>
#include <utility>

namespace tenon {

std::vector<uint32_t> share_rows(std::span<const uint32_t> pending, const RowLimits& limits) {
  std::vector<uint32_t> rows(pending.size(), 1);
  std::vector<size_t> prompts;
  for (size_t index = 0; index < pending.size(); ++index) {
    if (pending[index] == 1) continue;
    rows[index] = 0;
    prompts.push_back(index);
  }
  if (prompts.empty()) return rows;

  const auto single_rows = static_cast<uint32_t>(pending.size() - prompts.size());
  uint32_t left = std::min(limits.step - single_rows, limits.prompts);
  const auto give = [&](size_t index, uint32_t most) {
    const uint32_t more = std::min(std::min(pending[index], limits.chunk) - rows[index], most);
    rows[index] += more;
    left -= more;
  };
  give(prompts.front(), (left + 1) / 2);
  std::ranges::sort(prompts, {}, [&](size_t index) { return std::pair(pending[index], index); });
  for (const size_t index : prompts) give(index, left);
  return rows;
}

}  // namespace tenon
