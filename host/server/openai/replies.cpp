#include "host/server/openai/replies.hpp"

#include <algorithm>
#include <cmath>
#include <ctime>

#include "core/support/utf8.hpp"
#include "host/common/random.hpp"
#include "host/server/base/json.hpp"
#include "host/server/base/json_output.hpp"
#include "host/server/openai/custom_tool.hpp"

namespace tenon::server::openai {
namespace {

constexpr const char* done = "data: [DONE]\n\n";

/// Consecutive events of one choice.
using Run = std::vector<const Event*>;

/// A double holds a float exactly, and is printed so that it is read back the same.
double exact(float logprob) { return std::isfinite(logprob) ? logprob : -9999.0; }

std::string spell(const std::string& bytes) {
  if (utf8::is_valid(bytes)) return bytes;
  std::string text = "bytes:";
  for (const unsigned char byte : bytes) text += fmt::format("\\x{:02x}", byte);
  return text;
}

std::string text_of(const Run& run) {
  std::string text;
  for (const Event* event : run) text += event->text;
  return text;
}

/// Adds to the array that `text` has opened.
void append_item(std::string& text, const Json& item) {
  if (!text.ends_with('[')) text += ',';
  text += to_text(item);
}

Json completion_usage(const Usage& usage) {
  return {{"prompt_tokens", usage.prompt_tokens},
          {"completion_tokens", usage.generated_tokens},
          {"total_tokens", usage.prompt_tokens + usage.generated_tokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
          {"completion_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}}};
}

/// What chats and completions share: the envelope, the order of a stream, and most of a choice.
class Writer : public ReplyWriter {
 public:
  struct Names {
    const char* id_prefix;
    const char* whole;
    const char* chunk;
  };

  Writer(const CompletionOptions& options, const Names& names)
      : options_(options), names_(names), id_(random_id(names.id_prefix)) {}

  std::string whole(const Acceptance& acceptance, const std::deque<Event>& events,
                    const Usage& usage) override {
    acceptance_ = acceptance;
    std::vector<Run> runs(acceptance.choices);
    for (const Event& event : events) runs[event.choice].push_back(&event);
    std::string text = open_envelope(names_.whole, completion_usage(usage));
    for (const Run& run : runs) {
      if (&run != &runs.front()) text += ',';
      append_choice(text, run, false);
    }
    text += "]}";
    return text;
  }

  std::string open(const Acceptance& acceptance) override {
    acceptance_ = acceptance;
    return {};
  }

  std::string write(const Event& event) override {
    const bool shows_token = options_.logprobs || options_.token_ids;
    if (event.text.empty() && event.parts.empty() && !event.finish && !shows_token) return {};
    std::string choice;
    append_choice(choice, {&event}, true);
    return chunk(choice);
  }

  std::string close(const Usage& usage) override {
    return (options_.include_usage ? chunk("", completion_usage(usage)) : "") + done;
  }

  std::string fail(const ApiError& error) override {
    return fmt::format("data: {}\n\n{}", write_error(error), done);
  }

 protected:
  virtual void add_text(Json& choice, const Run& run, bool is_chunk) = 0;

  /// Straight into the text: as a tree, they would take many times the room.
  virtual void append_logprobs(std::string& text, const Run& run) = 0;

  /// `choice` is JSON, or empty.
  std::string chunk(std::string_view choice, Json usage = nullptr) const {
    return fmt::format("data: {}{}]}}\n\n", open_envelope(names_.chunk, std::move(usage)), choice);
  }

  const api::Tokenizer* tokenizer() const { return acceptance_.tokenizer.get(); }

  std::string bytes_of(api::Token token) const {
    return tokenizer() ? tokenizer()->token_bytes(token) : fmt::format("token_id:{}", token);
  }

 private:
  /// Up to the first of its choices.
  std::string open_envelope(const char* object, Json usage) const {
    Json body{{"id", id_}, {"object", object}, {"created", created_}, {"model", acceptance_.model}};
    if (options_.include_usage || !usage.is_null()) body["usage"] = std::move(usage);
    return open_member(body, "choices") + '[';
  }

  void append_choice(std::string& text, const Run& run, bool is_chunk) {
    Json body{{"index", run.front()->choice}};
    add_text(body, run, is_chunk);
    body["finish_reason"] = nullptr;
    if (const std::optional<Finish>& finish = run.back()->finish) {
      body["finish_reason"] = finish == Finish::length       ? "length"
                              : finish == Finish::tool_calls ? "tool_calls"
                                                             : "stop";
    }
    if (options_.token_ids) {
      Json& ids = body["token_ids"] = Json::array();
      for (const Event* event : run) {
        if (event->token == TENON_NO_TOKEN || event->echoed || event->is_end_token) continue;
        ids.push_back(event->token);
      }
    }
    text += open_member(body, "logprobs");
    if (options_.logprobs && !(is_chunk && run.back()->finish)) {
      append_logprobs(text, run);
    } else {
      text += "null";
    }
    text += '}';
  }

  CompletionOptions options_;
  Names names_;
  std::string id_;
  std::time_t created_ = std::time(nullptr);
  Acceptance acceptance_;
};

class ChatWriter final : public Writer {
 public:
  ChatWriter(const CompletionOptions& options, ToolOrigins tools)
      : Writer(options, {"chatcmpl-", "chat.completion", "chat.completion.chunk"}),
        tools_(std::move(tools)) {}

  std::string open(const Acceptance& acceptance) override {
    std::string text = Writer::open(acceptance);
    for (uint32_t index = 0; index < acceptance.choices; ++index) {
      text += chunk(to_text({{"index", index},
                             {"delta", {{"role", "assistant"}, {"content", ""}}},
                             {"finish_reason", nullptr},
                             {"logprobs", nullptr}}));
    }
    return text;
  }

 private:
  void add_text(Json& choice, const Run& run, bool is_chunk) override {
    Json& message = choice[is_chunk ? "delta" : "message"] = Json::object();
    if (!is_chunk) message = {{"role", "assistant"}, {"content", nullptr}, {"refusal", nullptr}};
    for (const Event* event : run) {
      for (const Part& part : event->parts) add_part(message, part, event->choice, is_chunk);
    }
    const bool has_content =
        is_chunk ? message.empty() && !run.back()->finish : !message.contains("tool_calls");
    if (has_content) extend(message["content"], "");
  }

  static void extend(Json& text, const std::string& more) {
    if (text.is_null()) text = "";
    text.get_ref<std::string&>() += more;
  }

  void add_part(Json& message, const Part& part, uint32_t choice, bool is_chunk) {
    if (part.kind == TENON_PART_TEXT) return extend(message["content"], part.text);
    if (part.kind == TENON_PART_REASONING) return extend(message["reasoning_content"], part.text);
    Json& calls = message["tool_calls"];
    Calls& state = calls_[choice];
    if (part.kind == TENON_PART_CALL) {
      const auto tool = tools_.find(part.text);
      state = {state.count + 1, tool != tools_.end() && tool->second.is_custom};
    }
    const char* type = state.is_custom ? "custom" : "function";
    const char* key = state.is_custom ? "input" : "arguments";
    if (part.kind == TENON_PART_CALL) {
      calls.push_back(
          {{"id", random_id("call_")}, {"type", type}, {type, {{"name", part.text}, {key, ""}}}});
    } else {
      if (calls.empty()) calls.push_back(Json::object());
      extend(calls.back()[type][key], state.is_custom ? state.input.push(part.text) : part.text);
    }
    if (is_chunk) calls.back()["index"] = state.count - 1;
  }

  void append_logprobs(std::string& text, const Run& run) override {
    text += R"({"content":[)";
    for (const Event* event : run) {
      if (!event->scores) continue;
      Json top = Json::array();
      for (const auto& [token, logprob] : event->scores->top) {
        top.push_back(entry(bytes_of(token), logprob));
      }
      // An end token is spelled as nothing, so that the entries still join to the reply.
      Json chosen =
          entry(event->is_end_token ? "" : bytes_of(event->token), event->scores->logprob);
      chosen["top_logprobs"] = std::move(top);
      append_item(text, chosen);
    }
    text += R"(],"refusal":null})";
  }

  static Json entry(const std::string& bytes, float logprob) {
    return {{"token", spell(bytes)},
            {"logprob", exact(logprob)},
            {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
  }

  struct Calls {
    uint32_t count = 0;      ///< Those that have begun.
    bool is_custom = false;  ///< The latest.
    CustomInputDecoder input;
  };

  ToolOrigins tools_;
  std::map<uint32_t, Calls> calls_;  ///< By choice.
};

class CompletionWriter final : public Writer {
 public:
  explicit CompletionWriter(const CompletionOptions& options)
      : Writer(options, {"cmpl-", "text_completion", "text_completion"}) {}

 private:
  /// In characters. Tokens run ahead of the text while it might still become a stop string.
  struct Progress {
    size_t text = 0;
    size_t tokens = 0;
  };

  void add_text(Json& choice, const Run& run, bool /*is_chunk*/) override {
    choice["text"] = text_of(run);
  }

  void append_logprobs(std::string& text, const Run& run) override {
    const auto append_list = [&](std::string_view opening, const auto& item_of) {
      text += opening;
      for (const Event* event : run) {
        if (event->token != TENON_NO_TOKEN) append_item(text, item_of(*event));
      }
    };
    append_list(R"({"tokens":[)", [&](const Event& event) { return spell(bytes_of(event.token)); });
    append_list(R"(],"token_logprobs":[)", [](const Event& event) {
      return event.scores ? Json(exact(event.scores->logprob)) : Json();
    });
    append_list(R"(],"top_logprobs":[)",
                [&](const Event& event) { return event.scores ? top_of(event) : Json(); });
    append_list(R"(],"text_offset":[)", [&](const Event& event) { return advance(event); });
    text += "]}";
  }

  /// The chosen token is always among them. Of tokens that are spelled alike, the likeliest stays.
  Json top_of(const Event& event) const {
    Json top = Json::object();
    for (const tenon_logprob& other : event.scores->top) {
      top.emplace(spell(bytes_of(other.token)), exact(other.logprob));
    }
    top.emplace(spell(bytes_of(event.token)), exact(event.scores->logprob));
    return top;
  }

  /// Where the event's token starts in its choice's text.
  size_t advance(const Event& event) {
    Progress& progress = progress_[event.choice];
    const size_t offset = progress.tokens;
    progress.text += utf8::count_characters(event.text);
    progress.tokens = std::max(progress.text, offset + (event.echoed ? 0 : width(event.token)));
    return offset;
  }

  /// A control token and a part of a character have none.
  size_t width(api::Token token) const {
    const std::string bytes = bytes_of(token);
    if (tokenizer() == nullptr || !utf8::is_valid(bytes)) return 0;
    const bool has_text = bytes == " " || !tokenizer()->detokenize({&token, 1}).empty();
    return has_text ? utf8::count_characters(bytes) : 0;
  }

  std::map<uint32_t, Progress> progress_;
};

const char* openai_error_type(int status) {
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 408) return "timeout_error";
  if (status == 429) return "rate_limit_error";
  return status >= 500 ? "server_error" : "invalid_request_error";
}

}  // namespace

std::unique_ptr<ReplyWriter> make_chat_writer(const CompletionOptions& options, ToolOrigins tools) {
  return std::make_unique<ChatWriter>(options, std::move(tools));
}

std::unique_ptr<ReplyWriter> make_completion_writer(const CompletionOptions& options) {
  return std::make_unique<CompletionWriter>(options);
}

std::string write_error(const ApiError& error) {
  return to_text({{"error",
                   {{"message", error.message},
                    {"type", openai_error_type(error.status)},
                    {"param", or_null(error.param)},
                    {"code", error.code}}}});
}

}  // namespace tenon::server::openai
