#include "host/api/text.hpp"

#include "host/api/runtime.hpp"

namespace tenon::library {
namespace {

std::string read_messages(const tenon_chat& chat) {
  if (chat.messages_json != nullptr) {
    if (chat.message_count == 0) return chat.messages_json;
    fail(ErrorKind::invalid_argument, "chat has both messages and messages_json");
  }
  std::vector<ChatMessage> messages;
  for (const auto& message : array(chat.messages, chat.message_count, "chat.messages")) {
    const auto content = array(message.content, message.content_length, "a message's content");
    messages.push_back({std::string(required_text(message.role, "a message's role")),
                        {content.begin(), content.end()}});
  }
  return messages_to_json(messages);
}

Conventions with_reasoning_of(Conventions conventions, const Conventions& other) {
  conventions.reasoning_open = other.reasoning_open;
  conventions.reasoning_label = other.reasoning_label;
  conventions.reasoning_close = other.reasoning_close;
  return conventions;
}

const Text& text_of(const tenon_tokenizer* handle) { return *required(handle, "tokenizer").state; }

}  // namespace

Text::Text(const std::filesystem::path& model, const Log& log)
    : assets_(load_text_assets(model, log)),
      plain_template_(
          Error(ErrorKind::not_found,
                model.string() + " has no chat template, so it takes only plain prompts")),
      tool_template_(plain_template_) {
  Conventions conventions;
  const auto load = [&](const std::string& text, bool offers_tools, auto& result) {
    if (text.empty()) return;
    try {
      ChatTemplate source = completed_for_tools({text, assets_.special_tokens}, tokenizer());
      // Only a chat with tools has calls, so its template says how replies are read.
      const Conventions own = find_conventions(source, tokenizer());
      conventions = conventions.reasoning_open.empty() ? own : with_reasoning_of(own, conventions);
      result = FittedTemplate(std::move(source), own.knows_tools, offers_tools,
                              conventions.reasoning_tags());
    } catch (const Error& error) {
      result = Error(error.kind(), fmt::format("{}: {}", model.string(), error.what()));
    }
  };
  load(assets_.chat_template, false, plain_template_);
  load(assets_.tool_use_template.empty() ? assets_.chat_template : assets_.tool_use_template, true,
       tool_template_);
  style_.emplace(tokenizer(), std::move(conventions), assets_.end_tokens);
}

const FittedTemplate& Text::template_for(const ChatInput& input) const {
  const bool has_tools = input.tools_json.find('{') != std::string::npos;
  const auto& chosen = has_tools ? tool_template_ : plain_template_;
  if (const auto* error = std::get_if<Error>(&chosen)) throw Error(*error);
  return std::get<FittedTemplate>(chosen);
}

ChatInput read_chat(const tenon_chat& chat) {
  check_flags(chat.flags,
              TENON_CHAT_NO_REPLY_PROMPT | TENON_CHAT_OPEN_ANSWER | TENON_CHAT_AS_GIVEN |
                  TENON_CHAT_CONTINUE,
              "chat.flags");
  if ((chat.flags & TENON_CHAT_CONTINUE) != 0 &&
      (chat.flags & (TENON_CHAT_OPEN_ANSWER | TENON_CHAT_AS_GIVEN)) != 0) {
    fail(ErrorKind::invalid_argument,
         "TENON_CHAT_CONTINUE cannot be combined with OPEN_ANSWER or AS_GIVEN");
  }
  return {.messages_json = read_messages(chat),
          .tools_json = chat.tools_json != nullptr ? chat.tools_json : "",
          .variables_json = chat.variables_json != nullptr ? chat.variables_json : "",
          .add_generation_prompt = (chat.flags & TENON_CHAT_NO_REPLY_PROMPT) == 0};
}

std::vector<TokenId> tokenize_chat(const Text& text, const tenon_chat& chat) {
  const ChatInput input = read_chat(chat);
  const FittedTemplate& fitted = text.template_for(input);
  std::vector<TokenId> tokens =
      text.tokenizer().encode((chat.flags & TENON_CHAT_AS_GIVEN) != 0
                                  ? fitted.as_given().render(input)
                                  : fitted.render(input, (chat.flags & TENON_CHAT_CONTINUE) != 0));
  if ((chat.flags & TENON_CHAT_OPEN_ANSWER) != 0) text.style().open_answer(tokens);
  return tokens;
}

}  // namespace tenon::library

using namespace tenon::library;

tenon_error* tenon_tokenizer_load(tenon_runtime* runtime, const char* name,
                                  const tenon_load_options* options, tenon_tokenizer** tokenizer) {
  return guarded([&] {
    cleared(tokenizer, "tokenizer");
    refuse_inside_callback("tenon_tokenizer_load");
    const std::shared_ptr<RuntimeState> state = required(runtime, "runtime").state;
    const tenon_load_options given = read_struct(options, "options");
    if (given.setting_count > 0) {
      fail(tenon::ErrorKind::invalid_argument, "a tokenizer takes no settings");
    }
    const auto path = fetch_model(*state, required_text(name, "name"), given, Fetch::for_tokenizer);
    *tokenizer = new tenon_tokenizer{std::make_shared<const Text>(path, state->log)};
  });
}

void tenon_tokenizer_release(tenon_tokenizer* tokenizer) { delete tokenizer; }

tenon_error* tenon_tokenizer_get_chat_template(const tenon_tokenizer* tokenizer,
                                               tenon_string* source) {
  return guarded([&] {
    cleared(source, "source");
    *source = export_string(text_of(tokenizer).assets().chat_template);
  });
}

tenon_error* tenon_tokenize(const tenon_tokenizer* tokenizer, const char* text, size_t length,
                            uint64_t flags, tenon_tokens* tokens) {
  return guarded([&] {
    cleared(tokens, "tokens");
    check_flags(flags, TENON_TOKENIZE_NO_SPECIAL, "flags");
    const std::span bytes = array(text, length, "text");
    const bool add_special = (flags & TENON_TOKENIZE_NO_SPECIAL) == 0;
    *tokens = export_tokens(
        text_of(tokenizer).tokenizer().encode({bytes.data(), bytes.size()}, add_special));
  });
}

tenon_error* tenon_detokenize(const tenon_tokenizer* tokenizer, const tenon_token* ids,
                              size_t count, tenon_string* text) {
  return guarded([&] {
    cleared(text, "text");
    const std::span tokens = array(ids, count, "ids");
    for (const tenon_token id : tokens) {
      if (id < 0) fail(tenon::ErrorKind::invalid_argument, "token id {} is negative", id);
    }
    *text = export_string(text_of(tokenizer).tokenizer().decode(tokens));
  });
}

tenon_error* tenon_token_bytes(const tenon_tokenizer* tokenizer, tenon_token id,
                               tenon_string* bytes) {
  return guarded([&] {
    cleared(bytes, "bytes");
    if (id < 0) fail(tenon::ErrorKind::invalid_argument, "token id {} is negative", id);
    *bytes = export_string(text_of(tokenizer).tokenizer().piece(id));
  });
}

tenon_error* tenon_tokenize_chat(const tenon_tokenizer* tokenizer, const tenon_chat* chat,
                                 tenon_tokens* prompt) {
  return guarded([&] {
    cleared(prompt, "prompt");
    const tenon_chat given = read_struct(&required(chat, "chat"), "chat");
    *prompt = export_tokens(tokenize_chat(text_of(tokenizer), given));
  });
}
