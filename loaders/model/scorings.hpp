#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include <tenon/abi/ops.h>

namespace tenon {

/// How files name a router's scores.
struct ScoringName {
  std::string_view in_json;  ///< `scoring_func`
  uint32_t in_gguf;          ///< `expert_gating_func`
};

/// By TENON_SCORE_ constant.
inline constexpr auto scoring_names =
    std::to_array<ScoringName>({{"sigmoid", 2}, {"softmax", 1}, {"sqrtsoftplus", 4}});

}  // namespace tenon
