/// Usage: tokenizer_driver MODEL < {"texts": ["bytes in hex", ...], "replies": [[id, ...], ...]}
/// Prints the model's text assets, and what its tokenizer makes of each text and reply, as JSON.

#include <chrono>
#include <iostream>

#include <nlohmann/json.hpp>

#include "core/support/error.hpp"
#include "loaders/tokenizer/text_assets.hpp"

namespace tenon {
namespace {

using nlohmann::json;

std::string from_hex(const std::string& hex) {
  std::string bytes;
  for (size_t i = 0; i < hex.size(); i += 2) {
    bytes += static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16));
  }
  return bytes;
}

template <class T>
json or_null(const std::optional<T>& value) {
  return value ? json(*value) : json();
}

json describe(const TextAssets& assets) {
  const SamplingOptions& sampling = assets.generation.sampling;
  return {{"size", assets.tokenizer->size()},
          {"bos", or_null(assets.tokenizer->bos())},
          {"eos", or_null(assets.tokenizer->eos())},
          {"chat_template", assets.chat_template},
          {"tool_use_template", assets.tool_use_template},
          {"special_tokens", assets.special_tokens},
          {"end_tokens", assets.end_tokens},
          {"sampling",
           {{"temperature", or_null(sampling.temperature)},
            {"top_p", or_null(sampling.top_p)},
            {"min_p", or_null(sampling.min_p)},
            {"repetition_penalty", or_null(sampling.repetition_penalty)},
            {"top_k", or_null(sampling.top_k)}}}};
}

json answer(const char* model, const json& request) {
  std::vector<std::string> warnings;
  const Log log([&](LogLevel, std::string_view text) { warnings.emplace_back(text); });
  const auto start = std::chrono::steady_clock::now();
  const TextAssets assets = load_text_assets(model, log);
  const std::chrono::duration<double> load_time = std::chrono::steady_clock::now() - start;

  json out = describe(assets);
  out["warnings"] = warnings;
  out["load_seconds"] = load_time.count();
  const Tokenizer& tokenizer = *assets.tokenizer;
  for (const json& hex : request.at("texts")) {
    const std::string text = from_hex(hex);
    out["ids"].push_back(tokenizer.encode(text, false));
    out["ids_with_special"].push_back(tokenizer.encode(text, true));
    PromptText message{text, {}};
    if (!text.empty()) message.plain.push_back({0, text.size()});
    out["ids_as_message"].push_back(tokenizer.encode(message));
  }
  for (const json& ids : request.at("replies")) {
    out["decoded"].push_back(tokenizer.decode(ids.get<std::vector<TokenId>>()));
  }
  return out;
}

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  try {
    std::cout << tenon::answer(argv[1], nlohmann::json::parse(std::cin)) << '\n';
    return 0;
  } catch (const tenon::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
