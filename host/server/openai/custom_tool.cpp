#include "host/server/openai/custom_tool.hpp"

#include <utility>

#include <nlohmann/json.hpp>

#include "core/support/text.hpp"
#include "host/server/base/json.hpp"

namespace tenon::server::openai {
namespace {

/// The size of the escape that `text` starts, as far as that shows. A surrogate pair counts as one:
/// the grammar of a call allows no half alone.
size_t escape_size(std::string_view text) {
  if (!text.starts_with("\\u")) return 2;
  const std::string high_byte = lower_case(text.substr(2, 2));
  return high_byte >= "d8" && high_byte <= "db" ? 12 : 6;
}

std::string unescape(const std::string& escape) {
  const auto value = nlohmann::json::parse('"' + escape + '"', nullptr, false);
  return value.is_string() ? value.get<std::string>() : "\uFFFD";
}

}  // namespace

std::string custom_tool_arguments(std::string_view input) {
  return R"({"input":)" + quote(input) + '}';
}

std::string CustomInputDecoder::push(std::string_view more) {
  const size_t start = text_.size();
  for (const char c : more) {
    if (state_ != State::in_value) {
      if (state_ == State::before_colon && c == ':') state_ = State::before_value;
      if (state_ == State::before_value && c == '"') state_ = State::in_value;
    } else if (c == '\\' || !pending_.empty()) {
      pending_ += c;
      if (pending_.size() >= escape_size(pending_)) text_ += unescape(std::exchange(pending_, {}));
    } else if (c == '"') {
      state_ = State::done;
    } else {
      text_ += c;
    }
  }
  return text_.substr(start);
}

}  // namespace tenon::server::openai
