/// What the calls of <tenon/tenon.hpp> take and throw.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/tenon.h>

namespace tenon::api {

using Token = tenon_token;
using Result = tenon_result;

class Error : public std::runtime_error {
 public:
  explicit Error(const tenon_error* error)
      : std::runtime_error(tenon_error_get_message(error)), kind_(tenon_error_get_kind(error)) {}

  tenon_error_kind kind() const noexcept { return kind_; }

 private:
  tenon_error_kind kind_;
};

struct Setting {
  std::string key;
  std::string value;
  std::string origin = {};  ///< What errors call it, if not its key.
};

struct RuntimeOptions {
  std::string config_file;  ///< Empty for none.
  bool use_environment = false;
  bool use_default_config = false;
  std::vector<Setting> settings;
  std::function<void(tenon_log_level level, std::string_view message)> on_log;  ///< Must not throw.
  uint64_t memory_budget = 0;
};

struct LoadOptions {
  /// Returns false to cancel the load. If it throws, so does the load.
  std::function<bool(const tenon_progress& progress)> on_progress;
  std::vector<Setting> settings;
  uint64_t other_models = 0;
};

struct Message {
  std::string role;
  std::string content;
};

struct ChatOptions {
  std::string tools_json;
  std::string variables_json;
  bool reply_prompt = true;
  bool open_answer = false;
  bool as_given = false;
  bool continues = false;  ///< The prompt ends inside the last message.
};

struct ReplyOptions {
  std::string json_schema;  ///< Each of these three is empty for none.
  std::string tools_json;
  std::string tool_name;
  tenon_tool_choice tool_choice = TENON_TOOLS_AUTO;
  bool lenient = false;
  bool single_call = false;
  bool reasoning = true;
  bool chat = true;
  bool continues = false;                  ///< As in ChatOptions.
  std::vector<std::string> allowed_tools;  ///< If there are any, only these may be called.
};

/// See tenon_owner.
struct Owner {
  uint64_t job = 0;
  std::string cache_scope;  ///< Each of these two is empty for none.
  std::string end_user;
  uint64_t shared_tokens = 0;
};

struct GenerateOptions {
  uint64_t max_tokens = 0;                 ///< 0 for as many as the context holds.
  std::optional<tenon_sampling> sampling;  ///< Start from Model::sampling().
  std::vector<std::string> stop_strings;
  bool ignore_end = false;
  bool prefix_cache = true;
  bool continue_text = false;
  bool prompt_logprobs = false;
  bool prompt_only = false;
  uint64_t top_logprobs = 0;
  std::string adapter;  ///< Empty for none.
  const tenon_reply_format* format = nullptr;
  bool last_logits = false;
  bool speculation = true;
  bool end_logprobs = false;
  Owner owner;
};

/// See tenon_embed_input.
struct EmbedInput {
  std::vector<Token> ids;
  uint64_t cut_tokens = 0;
  uint64_t unpooled_tokens = 0;
  uint64_t second_text = 0;
};

/// See tenon_rerank_pair.
struct RerankPair {
  std::string_view query;
  std::string_view document;
  std::optional<std::string> prompt_name;
  uint64_t max_document_tokens = 0;
};

/// Any may be empty. Returning false cancels the request. So does throwing, and Request::wait then
/// throws the same.
struct Callbacks {
  /// The token is TENON_NO_TOKEN for text that was held back until the end.
  std::function<bool(Token token, std::string_view text)> on_token;
  std::function<bool(uint32_t position, std::span<const float> logits)> on_logits;
  std::function<void(const Result& result, const Error* error)> on_finish;
  std::function<bool()> on_start;
  std::function<bool(const tenon_logprobs& logprobs)> on_logprobs;
  std::function<bool(tenon_part_kind kind, std::string_view text)> on_part;
  std::function<bool(std::span<const float> vector)> on_embedding;
  tenon_event_queue* queue = nullptr;  ///< In place of all those: see EventQueue::events.
  void* user = nullptr;                ///< For the queue's events.
};

}  // namespace tenon::api
