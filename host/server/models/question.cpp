#include "host/server/models/question.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include <nlohmann/json.hpp>

#include "host/server/base/api_error.hpp"
#include "loaders/files/file.hpp"
#include "loaders/files/json_file.hpp"

namespace tenon::server {
namespace {

/// The bytes of the white space that `text` starts with, as Python's `split` knows it.
size_t space_at(std::string_view text) {
  static constexpr auto wide = std::to_array<std::string_view>(
      {"\u0085", "\u00A0", "\u1680", "\u2028", "\u2029", "\u202F", "\u205F", "\u3000"});
  if ((text[0] >= '\t' && text[0] <= '\r') || (text[0] >= '\x1C' && text[0] <= ' ')) return 1;
  if (const auto three = text.substr(0, 3); three >= "\u2000" && three <= "\u200A") return 3;
  const auto* found =
      std::ranges::find_if(wide, [&](auto space) { return text.starts_with(space); });
  return found != wide.end() ? found->size() : 0;
}

}  // namespace

std::string tidied(std::string_view text, bool is_one_line) {
  std::string tidy;
  std::string gap;
  while (!text.empty()) {
    const size_t size = space_at(text);
    if (size > 0) {
      gap += text.substr(0, size);
    } else {
      if (!tidy.empty() && !gap.empty()) tidy += is_one_line ? " " : gap;
      gap.clear();
      tidy += text.front();
    }
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  return tidy;
}

Chat Question::chat(const DecisionSettings& settings) const {
  std::string text = fmt::format("State:\n{}\n\nQuestion: {}\n\nCandidates:\n",
                                 tidied(*state, false), tidied(instructions, true));
  for (size_t i = 0; i < candidates.size(); ++i) {
    text += fmt::format("{}) {}\n", labels[i], candidates[i]);
  }
  Chat chat{.thinking = false, .wants_answer_next = true};
  if (!settings.system.empty()) chat.messages.push_back({Role::system, settings.system});
  ChatMessage message;
  for (const std::shared_ptr<MediaFile>& image : images) message.attach(image);
  message.content = text + '\n' + settings.closing;
  chat.messages.push_back(std::move(message));
  return chat;
}

std::vector<api::Token> label_tokens(const api::Tokenizer& tokenizer, uint32_t vocabulary) {
  std::vector<api::Token> tokens;
  for (const char label : Question::labels) {
    std::vector<api::Token> ids = tokenizer.tokenize({&label, 1}, false);
    // SentencePiece puts a space first, which does not join a digit.
    if (ids.size() == 2 && tokenizer.token_bytes(ids[0]) == " ") ids.erase(ids.begin());
    if (ids.size() != 1 || std::cmp_greater_equal(ids[0], vocabulary) ||
        std::ranges::count(tokens, ids[0]) > 0) {
      reject("model", "this model cannot decide, since the label {} is no token of its own", label);
    }
    tokens.push_back(ids[0]);
  }
  return tokens;
}

std::optional<DecisionSettings> read_decision_config(const std::filesystem::path& adapter,
                                                     DecisionSettings settings) {
  std::error_code ignored;  // Loading the adapter will say what is wrong.
  const std::filesystem::path path = adapter / "decision_config.json";
  if (!std::filesystem::is_directory(adapter, ignored) || !is_present(path)) return std::nullopt;
  const nlohmann::json file = read_json_file(path, size_t{16} << 20);
  const auto read = [&](const char* key, auto& field, std::string_view expected, auto is_valid) {
    const auto value = file.find(key);
    if (value == file.end() || value->is_null()) return;
    if (!std::invoke(is_valid, *value)) {
      fail(ErrorKind::invalid_file, "{}: {} is {:.80}, but must be {}", path.string(), key,
           value->dump(), expected);
    }
    value->get_to(field);
  };
  read("system", settings.system, "a string", &nlohmann::json::is_string);
  read("closing", settings.closing, "a string", &nlohmann::json::is_string);
  constexpr double low = DecisionSettings::min_temperature;
  constexpr double high = DecisionSettings::max_temperature;
  const std::string range = fmt::format("a number from {:g} to {:g}", low, high);
  const auto fits = [](const nlohmann::json& x) { return x.is_number() && x >= low && x <= high; };
  read("temperature", settings.temperature, range, fits);
  read("mm_temperature", settings.mm_temperature.emplace(settings.temperature), range, fits);
  return settings;
}

}  // namespace tenon::server
