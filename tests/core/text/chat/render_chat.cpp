// Renders chats for the Python tests. Each line of input is a JSON object with "template",
// "special_tokens", "add_generation_prompt" and the JSON texts "messages", "tools" and "variables".
// Each line of output is an object with "text" and "plain", or with "error".

#include <iostream>

#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "core/text/chat/chat_template.hpp"

namespace {

nlohmann::json render(const nlohmann::json& request) {
  try {
    const tenon::ChatTemplate chat(request.at("template").get<std::string>(),
                                   request.at("special_tokens"));
    const tenon::PromptText prompt =
        chat.render({request.at("messages"), request.at("tools"), request.at("variables"),
                     request.at("add_generation_prompt")});
    auto plain = nlohmann::json::array();
    for (const auto& range : prompt.plain) plain.push_back({range.begin, range.end});
    return {{"text", prompt.text}, {"plain", plain}};
  } catch (const tenon::Error& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << render(nlohmann::json::parse(line)) << '\n' << std::flush;
  }
}
