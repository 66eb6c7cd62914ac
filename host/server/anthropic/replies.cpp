#include <fmt/format.h>

#include "host/common/random.hpp"
#include "host/server/anthropic/messages.hpp"
#include "host/server/base/json_output.hpp"
#include "host/server/jobs/block_writer.hpp"

namespace tenon::server::anthropic {
namespace {

std::string event(const char* type, const Json& data = Json::object()) {
  Json json{{"type", type}};
  json.update(data);
  return named_event(type, to_text(json));
}

/// Its input tokens leave out those that the cache gave.
Json anthropic_usage(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", usage.cached_tokens},
          {"output_tokens", usage.generated_tokens},
          {"output_tokens_details", {{"thinking_tokens", usage.reasoning_tokens}}}};
}

const char* anthropic_error_type(int status) {
  switch (status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 404: return "not_found_error";
    case 408: return "timeout_error";
    case 413: return "request_too_large";
    case 429: return "rate_limit_error";
    default: return status >= 500 ? "api_error" : "invalid_request_error";
  }
}

/// Clients match this wording to compact a history, and read both numbers from it. A prompt that is
/// exactly as long as the context leaves no room for a reply.
std::string message_of(const ApiError& error) {
  if (!error.overflow) return error.message;
  const auto [tokens, context] = *error.overflow;
  return fmt::format("prompt is too long: {} tokens > {} maximum", tokens,
                     std::min(context, tokens - 1));
}

class MessageWriter final : public BlockWriter {
 public:
  MessageWriter(bool shows_reasoning, bool is_prewarm)
      : BlockWriter(is_prewarm), shows_reasoning_(shows_reasoning) {}

  std::string open(const Acceptance& acceptance) override {
    model_ = acceptance.model;
    Json message = head({.prompt_tokens = acceptance.prompt_tokens});
    message["content"] = Json::array();
    return event("message_start", {{"message", std::move(message)}});
  }

  std::string close(const Usage& usage) override {
    return event("message_delta", {{"delta", ending()}, {"usage", anthropic_usage(usage)}}) +
           event("message_stop");
  }

  std::string fail(const ApiError& error) override {
    return named_event("error", refuse(error).body);
  }

  std::string keep_alive(const std::string& /*model*/) override { return event("ping"); }

 private:
  std::string begin_block(const Block& block) override {
    Json json = describe_block(block);
    if (block.kind == TENON_PART_CALL) json["input"] = Json::object();
    if (block.kind == TENON_PART_REASONING) json["signature"] = "";
    return event("content_block_start",
                 {{"index", block.index}, {"content_block", std::move(json)}});
  }

  std::string extend_block(const Block& block, const std::string& more) override {
    if (block.kind == TENON_PART_TEXT) return delta(block, "text_delta", "text", more);
    if (block.kind == TENON_PART_CALL)
      return delta(block, "input_json_delta", "partial_json", more);
    return shows_reasoning_ ? delta(block, "thinking_delta", "thinking", more) : "";
  }

  std::string end_block(const Block& block) override {
    const bool is_signed = block.kind == TENON_PART_REASONING;
    return (is_signed ? delta(block, "signature_delta", "signature", signature(block)) : "") +
           event("content_block_stop", {{"index", block.index}});
  }

  std::string body(const Usage& usage) override {
    std::vector<std::string> content;
    for (const Block& block : blocks()) {
      const Json json = describe_block(block);
      content.push_back(
          block.kind == TENON_PART_CALL
              ? with_member(json, "input", Json::accept(block.text) ? block.text : "{}")
              : to_text(json));
    }
    return with_member(head(usage), "content", fmt::format("[{}]", fmt::join(content, ",")));
  }

  static std::string delta(const Block& block, const char* type, const char* key,
                           const std::string& text) {
    return event("content_block_delta",
                 {{"index", block.index}, {"delta", {{"type", type}, {key, text}}}});
  }

  std::string signature(const Block& block) const {
    return std::string(opaque_reasoning_prefix) + (shows_reasoning_ ? "" : block.text);
  }

  /// Without a call's input.
  Json describe_block(const Block& block) const {
    if (block.kind == TENON_PART_TEXT) return {{"type", "text"}, {"text", block.text}};
    if (block.kind == TENON_PART_CALL) {
      return {{"type", "tool_use"},
              {"id", fmt::format("toolu_{}_{}", id_, block.index)},
              {"name", block.name}};
    }
    return {{"type", "thinking"},
            {"thinking", shows_reasoning_ ? block.text : ""},
            {"signature", signature(block)}};
  }

  Json ending() const {
    constexpr std::array reasons{"end_turn", "stop_sequence", "max_tokens", "tool_use"};
    const Event& last = last_event();
    Json reason = last.finish ? Json(reasons.at(static_cast<size_t>(*last.finish))) : Json();
    if (last.fills_context) reason = "model_context_window_exceeded";
    return {{"stop_reason", std::move(reason)}, {"stop_sequence", or_null(last.stop_string)}};
  }

  Json head(const Usage& usage) const {
    Json json{{"id", "msg_" + id_}, {"type", "message"}, {"role", "assistant"}, {"model", model_}};
    json.update(ending());
    json["usage"] = anthropic_usage(usage);
    return json;
  }

  bool shows_reasoning_;
  std::string id_ = random_id("");
  std::string model_;
};

class CountWriter final : public ReplyWriter {
 public:
  std::string whole(const Acceptance& /*acceptance*/, const std::deque<Event>& /*events*/,
                    const Usage& usage) override {
    return to_text({{"input_tokens", usage.prompt_tokens}});
  }
};

}  // namespace

std::unique_ptr<ReplyWriter> make_message_writer(bool shows_reasoning, bool is_prewarm) {
  return std::make_unique<MessageWriter>(shows_reasoning, is_prewarm);
}

std::unique_ptr<ReplyWriter> make_count_writer() { return std::make_unique<CountWriter>(); }

Refusal refuse(const ApiError& error) {
  return {
      error.status,
      to_text({{"type", "error"},
               {"error",
                {{"type", anthropic_error_type(error.status)}, {"message", message_of(error)}}}})};
}

}  // namespace tenon::server::anthropic
