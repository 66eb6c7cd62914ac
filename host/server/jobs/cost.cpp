#include "host/server/jobs/cost.hpp"

#include <algorithm>

#include "core/support/json_outline.hpp"
#include "host/server/base/api_error.hpp"
#include "host/server/base/json.hpp"

namespace tenon::server {
namespace {

// Peaks of resident memory, rounded up. A node is a JSON value or key as a template holds it.
constexpr uint64_t scratch_per_text_byte = 18;
constexpr uint64_t scratch_per_node = 256;
constexpr uint64_t nodes_per_message = 10;  ///< A message is copied as it is fitted to a template.

constexpr uint64_t work_per_node = 16;
constexpr uint64_t work_per_choice = 64;

/// What libtenon is given to parse, render and tokenize.
struct Content {
  uint64_t bytes = 0;
  uint64_t nodes = 0;
  uint64_t media = 0;  ///< Kinds. libtenon charges for their memory.

  void add_json(std::string_view json) {
    bytes += json.size();
    nodes += count_json_nodes(json).nodes;
  }

  Cost cost() const {
    return {bytes + nodes * work_per_node,
            bytes * scratch_per_text_byte + nodes * scratch_per_node};
  }
};

Content content_of(const Chat& chat) {
  Content content;
  content.add_json(chat.reply.tools_json);
  content.add_json(chat.variables_json);
  for (const ChatMessage& message : chat.messages) {
    content.nodes += nodes_per_message * (1 + message.calls.size());
    content.bytes += message.content.size() + message.call_id.size() +
                     (message.name ? message.name->size() : 0) +
                     (message.reasoning ? message.reasoning->size() : 0);
    for (const Attachment& each : message.attachments) {
      content.nodes += nodes_per_message;
      content.media |= each.file->is_video() ? TENON_MEDIA_VIDEO : TENON_MEDIA_IMAGE;
    }
    for (const ToolCall& call : message.calls) {
      content.bytes += call.id.size() + call.name.size();
      content.add_json(call.arguments);
    }
  }
  return content;
}

Content content_of(const Question& question) {
  Content content{.bytes = question.state->size() + question.instructions.size()};
  for (const std::string& candidate : question.candidates) content.bytes += candidate.size();
  if (!question.images.empty()) content.media = TENON_MEDIA_IMAGE;
  return content;
}

Content content_of(const Candidate& pair) {
  return {.bytes = pair.query->size() + pair.document.size()};
}
Content content_of(const std::string& text) { return {.bytes = text.size()}; }
Content content_of(const std::vector<api::Token>& ids) { return {.bytes = ids.size()}; }

/// A guess from the keywords that make a grammar far larger than its text: a reference repeats a
/// schema, a bound or a pattern expands to many rules, and `allOf` multiplies alternatives.
uint64_t work_of_compiling(std::string_view schema) {
  const auto count = [&](std::initializer_list<std::string_view> keywords) {
    uint64_t found = 0;
    for (const std::string_view keyword : keywords) {
      for (size_t at = 0; (at = schema.find(keyword, at)) != std::string_view::npos; ++at) ++found;
    }
    return found;
  };
  constexpr uint64_t work_per_expansion = 2048;
  constexpr uint64_t most = uint64_t{8} << 20;  // The compiler gives up at about this.
  Content content;
  content.add_json(schema);
  const uint64_t work =
      content.cost().work * (1 + count({R"("$ref")"})) +
      work_per_expansion *
          count({R"("minimum")", R"("maximum")", R"("exclusiveM)", R"("multipleOf")",
                 R"("pattern")", R"("format")", R"("uniqueItems")"});
  const uint64_t doublings = count({R"("allOf")"}) > 0 ? count({R"("anyOf")", R"("oneOf")"}) : 0;
  return std::min(std::min(work, most) << std::min<uint64_t>(doublings, 20), most);
}

}  // namespace

/// Reading is several times as fast as tokenizing. At worst it holds an index of one-letter keys,
/// or a list of empty messages.
Cost cost_of_reading(size_t body_bytes) { return {body_bytes / 2, body_bytes * 16}; }

GenerationCost cost_of(const Generation& generation, size_t body_bytes) {
  const auto check = [&](const Content& content, const std::string& field) {
    if (content.nodes <= max_nodes(body_bytes)) return;
    reject(field,
           "the request's messages, tools, arguments and schemas have {} JSON values and keys, and "
           "the limit for its size is {}; a message or a call counts as {}",
           content.nodes, max_nodes(body_bytes), nodes_per_message);
  };
  GenerationCost cost{.held_bytes = body_bytes};
  for (const Input& input : generation.inputs) {
    const Content content = std::visit([](const auto& one) { return content_of(one); }, input);
    check(content, generation.input_field);
    cost.media |= content.media;
    cost.prompts.work += content.cost().work + generation.replies * work_per_choice;
    cost.prompts.scratch_bytes = std::max(cost.prompts.scratch_bytes, content.cost().scratch_bytes);
    // A decision repeats its state for each question, up to a limit.
    const uint64_t tokens = generation.goal == Goal::labels
                                ? std::min<uint64_t>(content.bytes, Question::max_tokens)
                                : content.bytes;
    cost.held_bytes += content.nodes / nodes_per_message * sizeof(ChatMessage) +
                       tokens * (sizeof(api::Token) + (generation.echo ? sizeof(std::string) : 0));
  }
  if (generation.goal != Goal::reply) return cost;

  const auto* chat = std::get_if<Chat>(&generation.inputs.front());
  const api::ReplyOptions& reply = chat != nullptr ? chat->reply : generation.continuation;
  Content schemas;
  schemas.add_json(reply.tools_json);
  schemas.add_json(reply.json_schema);
  check(schemas, "response_format");
  cost.format = {work_of_compiling(reply.tools_json) + work_of_compiling(reply.json_schema),
                 schemas.cost().scratch_bytes};
  return cost;
}

uint64_t backlog_bytes(const Event& event) {
  // Each is held once as it is, and about twice as JSON while the reply's text grows.
  constexpr uint64_t per_logprob = 128;
  constexpr uint64_t per_value = 32;
  uint64_t text = event.text.size() + event.stop_string.size();
  for (const Part& part : event.parts) text += part.text.size();
  return sizeof(Event) + event.parts.size() * sizeof(Part) + 3 * text +
         event.values.size() * per_value +
         (event.scores ? (1 + event.scores->top.size()) * per_logprob : 0);
}

}  // namespace tenon::server
