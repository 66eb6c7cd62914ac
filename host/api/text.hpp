#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include <tenon/tenon.h>

#include "core/support/error.hpp"
#include "core/text/chat/fitted_template.hpp"
#include "core/text/reply/chat_style.hpp"
#include "loaders/tokenizer/text_assets.hpp"

namespace tenon::library {

/// A model's tokenizer and chat template. It is immutable.
class Text {
 public:
  /// A template that does not parse fails only the chats, since plain prompts do without it.
  Text(const std::filesystem::path& model, const Log& log);

  const TextAssets& assets() const { return assets_; }
  const Tokenizer& tokenizer() const { return *assets_.tokenizer; }
  const ChatStyle& style() const { return *style_; }

  /// As in transformers, a chat that has tools gets the template named `tool_use` if there is one.
  /// Fails if the model has no template for it.
  const FittedTemplate& template_for(const ChatInput& input) const;

 private:
  TextAssets assets_;
  std::variant<Error, FittedTemplate> plain_template_;
  std::variant<Error, FittedTemplate> tool_template_;
  std::optional<ChatStyle> style_;
};

/// Checks its flags.
ChatInput read_chat(const tenon_chat& chat);

/// The prompt of a chat that has no media.
std::vector<TokenId> tokenize_chat(const Text& text, const tenon_chat& chat);

}  // namespace tenon::library

struct tenon_tokenizer {
  std::shared_ptr<const tenon::library::Text> state;
};
