#include "host/server/openai/response_writer.hpp"

#include <ctime>
#include <map>
#include <utility>

#include "host/common/random.hpp"
#include "host/server/base/json_output.hpp"
#include "host/server/jobs/block_writer.hpp"
#include "host/server/openai/custom_tool.hpp"

namespace tenon::server::openai {
namespace {

Json response_usage(const Usage& usage) {
  return {
      {"input_tokens", usage.prompt_tokens},
      {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
      {"output_tokens", usage.generated_tokens},
      {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}},
      {"total_tokens", usage.prompt_tokens + usage.generated_tokens}};
}

/// Codex compacts on the first of these, and does not retry the second.
const char* failure_code(const ApiError& error) {
  if (error.overflow) return "context_length_exceeded";
  if (error.status == 429 && !error.is_final) return "rate_limit_exceeded";
  // The codes are a closed list, and this is the one that says not to try again.
  return error.status == 400 || error.is_final ? "invalid_prompt" : "server_error";
}

class ResponseWriter final : public BlockWriter {
 public:
  explicit ResponseWriter(ResponseOptions options)
      : BlockWriter(options.is_prewarm), options_(std::move(options)) {}

  std::string open(const Acceptance& acceptance) override {
    return next_number_ == 0 ? keep_alive(acceptance.model) : "";
  }

  /// OpenAI's own `keepalive` event is in no client's types, and strict clients fail on it. This
  /// one is, but it may only follow `response.created`.
  std::string keep_alive(const std::string& model) override {
    model_ = model;
    const std::string response = describe_response({{"status", "in_progress"}, {"usage", nullptr}});
    std::string text = next_number_ == 0 ? response_event("created", response) : "";
    return text += response_event("in_progress", response);
  }

  std::string close(const Usage& usage) override {
    return response_event(is_cut() ? "incomplete" : "completed", body(usage));
  }

  std::string fail(const ApiError& error) override {
    const Json cause{{"code", failure_code(error)}, {"message", error.message}};
    std::string text =
        event("error",
              {{"code", error.code}, {"message", error.message}, {"param", or_null(error.param)}});
    return text +=
           response_event("failed", describe_response({{"status", "failed"}, {"error", cause}}));
  }

 private:
  std::string begin_block(const Block& block) override {
    if (block.kind == TENON_PART_CALL && origin(block).is_custom) inputs_[block.index];
    Json added = item(block, false);
    if (added.contains("content")) added["content"].clear();
    std::string text = event("response.output_item.added",
                             {{"output_index", block.index}, {"item", std::move(added)}});
    if (block.kind == TENON_PART_CALL) return text;
    return text += block_event(block, "content_part.added", {{"part", part(block)}});
  }

  std::string extend_block(const Block& block, const std::string& more) override {
    const std::string delta = is_custom(block) ? inputs_[block.index].push(more) : more;
    return delta.empty() ? "" : block_event(block, stem(block) + ".delta", {{"delta", delta}});
  }

  std::string end_block(const Block& block) override {
    std::string text = block_event(block, stem(block) + ".done", payload(block));
    if (block.kind != TENON_PART_CALL) {
      text += block_event(block, "content_part.done", {{"part", part(block)}});
    }
    return text += event("response.output_item.done",
                         {{"output_index", block.index}, {"item", item(block, true)}});
  }

  std::string body(const Usage& usage) override {
    return describe_response(
        {{"status", is_cut() ? "incomplete" : "completed"},
         {"incomplete_details", is_cut() ? Json{{"reason", "max_output_tokens"}} : Json()},
         {"usage", response_usage(usage)}});
  }

  bool is_cut() const { return last_event().finish == Finish::length && !is_prewarm(); }
  bool is_custom(const Block& block) const { return inputs_.contains(block.index); }

  ToolOrigin origin(const Block& call) const {
    const auto found = options_.tools.find(call.name);
    return found != options_.tools.end() ? found->second : ToolOrigin();
  }

  /// What the names of a block's events begin with.
  std::string stem(const Block& block) const {
    if (is_custom(block)) return "custom_tool_call_input";
    if (block.kind == TENON_PART_CALL) return "function_call_arguments";
    return block.kind == TENON_PART_TEXT ? "output_text" : "reasoning_text";
  }

  Json payload(const Block& block) const {
    if (is_custom(block)) return {{"input", inputs_.at(block.index).text()}};
    return {{block.kind == TENON_PART_CALL ? "arguments" : "text", block.text}};
  }

  Json part(const Block& block) const {
    Json json{{"type", stem(block)}, {"text", block.text}};
    if (block.kind == TENON_PART_TEXT) json["annotations"] = json["logprobs"] = Json::array();
    return json;
  }

  std::string item_id(const Block& block) const {
    const char* prefix = is_custom(block)                ? "ctc"
                         : block.kind == TENON_PART_CALL ? "fc"
                         : block.kind == TENON_PART_TEXT ? "msg"
                                                         : "rs";
    return fmt::format("{}_{}_{}", prefix, id_, block.index);
  }

  Json item(const Block& block, bool is_done) const {
    Json json{{"id", item_id(block)},
              {"status", !is_done       ? "in_progress"
                         : block.is_cut ? "incomplete"
                                        : "completed"}};
    const Json content = Json::array({part(block)});
    if (block.kind == TENON_PART_TEXT) {
      json.update({{"type", "message"}, {"role", "assistant"}, {"content", content}});
    } else if (block.kind == TENON_PART_REASONING) {
      json.update({{"type", "reasoning"}, {"summary", Json::array()}, {"content", content}});
      if (options_.has_opaque_reasoning && is_done) {
        json["encrypted_content"] = std::string(opaque_reasoning_prefix) + block.text;
      }
    } else {
      const std::string space = origin(block).space;
      json.update({{"type", is_custom(block) ? "custom_tool_call" : "function_call"},
                   {"call_id", fmt::format("call_{}_{}", id_, block.index)},
                   {"name", block.name.substr(space.empty() ? 0 : space.size() + 1)}});
      json.update(payload(block));
      if (!space.empty()) json["namespace"] = space;
    }
    return json;
  }

  std::string describe_response(const Json& state) const {
    Json output = Json::array();
    for (const Block& block : blocks()) {
      output.push_back(item(block, last_event().finish || &block != &blocks().back()));
    }
    Json json{{"id", "resp_" + id_}, {"object", "response"},       {"created_at", created_},
              {"model", model_},     {"error", nullptr},           {"incomplete_details", nullptr},
              {"store", false},      {"output", std::move(output)}};
    json.update(state);
    return to_text(json).insert(1, options_.repeated);
  }

  Json numbered(const std::string& type, Json data) {
    data.update({{"type", type}, {"sequence_number", next_number_++}});
    return data;
  }

  std::string event(const std::string& type, Json data) {
    return named_event(type, to_text(numbered(type, std::move(data))));
  }

  std::string block_event(const Block& block, const std::string& name, Json data) {
    data.update({{"item_id", item_id(block)}, {"output_index", block.index}});
    if (block.kind != TENON_PART_CALL) data["content_index"] = 0;
    if (name.starts_with("output_text")) data["logprobs"] = Json::array();
    return event("response." + name, std::move(data));
  }

  std::string response_event(const std::string& name, std::string_view response) {
    const std::string type = "response." + name;
    return named_event(type, with_member(numbered(type, Json::object()), "response", response));
  }

  ResponseOptions options_;
  std::string id_ = random_id("");
  std::time_t created_ = std::time(nullptr);
  std::string model_;
  uint64_t next_number_ = 0;
  std::map<size_t, CustomInputDecoder> inputs_;  ///< By block, for the calls of custom tools.
};

class InputTokenWriter final : public ReplyWriter {
 public:
  std::string whole(const Acceptance& /*acceptance*/, const std::deque<Event>& /*events*/,
                    const Usage& usage) override {
    return to_text({{"object", "response.input_tokens"}, {"input_tokens", usage.prompt_tokens}});
  }
};

}  // namespace

std::unique_ptr<ReplyWriter> make_response_writer(ResponseOptions options) {
  return std::make_unique<ResponseWriter>(std::move(options));
}

std::unique_ptr<ReplyWriter> make_input_token_writer() {
  return std::make_unique<InputTokenWriter>();
}

}  // namespace tenon::server::openai
