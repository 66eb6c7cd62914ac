// The names of the inputs and outputs that stages have in common.
#pragma once

#include <string_view>

namespace tenon::ports {

/// Output: a score for each token of the vocabulary, for each output row.
inline constexpr std::string_view logits = "logits";

/// Output: the index and the value of each row's largest logit. Only a model whose logits are
/// computed outside the host's memory may have it.
inline constexpr std::string_view argmax = "argmax";

/// Output: the last layer's rows, after the final norm.
inline constexpr std::string_view hidden_states = "hidden_states";

/// Inputs of one column, which pick each row's LongRoPE factors: one holds 1, and the other 0.
inline constexpr std::string_view is_short_rope = "is_short_rope";
inline constexpr std::string_view is_long_rope = "is_long_rope";

/// Input of one column: 1 in the second text of a pair, and else 0.
inline constexpr std::string_view token_type = "token_type";

}  // namespace tenon::ports
