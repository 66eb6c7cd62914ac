// A custom tool takes free text. Templates know only functions, so the model sees one with a single
// string parameter.
#pragma once

#include <string>
#include <string_view>

namespace tenon::server::openai {

inline constexpr std::string_view custom_tool_schema =
    R"({"type":"object","properties":{"input":{"type":"string"}},"required":["input"],)"
    R"("additionalProperties":false})";

/// The function's arguments for a call with this input.
std::string custom_tool_arguments(std::string_view input);

/// Recovers the input from those arguments, while they stream.
class CustomInputDecoder {
 public:
  /// Takes more of the arguments, and returns the text that they complete.
  std::string push(std::string_view more);

  const std::string& text() const { return text_; }

 private:
  enum class State { before_colon, before_value, in_value, done };

  State state_ = State::before_colon;
  std::string pending_;  ///< An escape that is not whole yet.
  std::string text_;
};

}  // namespace tenon::server::openai
