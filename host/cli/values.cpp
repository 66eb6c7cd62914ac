#include "host/cli/values.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "core/support/error.hpp"
#include "core/support/parse_number.hpp"
#include "core/support/text.hpp"

namespace tenon::cli {
namespace {

template <class Number>
std::optional<Number> to_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return parse_number<Number>(text);
}

tenon_token parse_id(std::string_view flag, std::string_view text) {
  const auto id = to_number<tenon_token>(text);
  if (!id || *id < 0) fail(ErrorKind::invalid_argument, "{}: '{}' is not a token id", flag, text);
  return *id;
}

}  // namespace

uint64_t parse_integer(std::string_view flag, std::string_view text, uint64_t low, uint64_t high) {
  const auto value = to_number<uint64_t>(text);
  if (!value || *value < low || *value > high) {
    fail(ErrorKind::invalid_argument, "{}: '{}' is not a whole number from {} to {}", flag, text,
         low, high);
  }
  return *value;
}

float parse_real(std::string_view flag, std::string_view text) {
  const auto value = to_number<float>(text);
  if (!value || !std::isfinite(*value)) {
    fail(ErrorKind::invalid_argument, "{}: '{}' is not a finite number", flag, text);
  }
  return *value;
}

std::vector<tenon_token> parse_ids(std::string_view flag, std::string_view text) {
  text = trim(text);
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  if (text.empty()) fail(ErrorKind::invalid_argument, "{}: the list is empty", flag);
  std::vector<tenon_token> ids;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    ids.push_back(parse_id(flag, trim(text.substr(start, end - start))));
    start = end + 1;
  }
  return ids;
}

tenon_logit_bias parse_logit_bias(std::string_view flag, std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) {
    fail(ErrorKind::invalid_argument, "{}: '{}' is not of the form ID=BIAS", flag, text);
  }
  const std::string_view bias = text.substr(equals + 1);
  return {parse_id(flag, text.substr(0, equals)),
          bias == "-inf" ? -std::numeric_limits<float>::infinity() : parse_real(flag, bias)};
}

}  // namespace tenon::cli
