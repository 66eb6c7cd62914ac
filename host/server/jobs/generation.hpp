// What a client asks for and what comes of it, in no dialect's words.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <tenon/tenon.hpp>

#include "core/support/sampling_options.hpp"
#include "host/server/models/chat_format.hpp"
#include "host/server/models/question.hpp"

namespace tenon::server {

/// A document to score for a query, which all of a request's share.
struct Candidate {
  std::shared_ptr<const std::string> query;
  std::string document;
  uint64_t max_tokens = 0;  ///< Of the document. 0 for as many as fit.
};

using Input = std::variant<Chat, std::string, std::vector<api::Token>, Question, Candidate>;

/// What is wanted for each input.
enum class Goal {
  reply,
  embedding,
  relevance,  ///< A reranker's score.
  labels,     ///< The logits of a question's labels, over the temperature.
  count,      ///< Only its number of tokens.
};

struct Generation {
  Goal goal = Goal::reply;
  std::string model;  ///< Empty for the only one.
  std::vector<Input> inputs;
  std::string input_field;             ///< What errors call the inputs.
  uint32_t replies = 1;                ///< To each input. Choices are numbered input by input.
  std::optional<uint64_t> max_tokens;  ///< 0 only scores the prompts.
  SamplingOptions sampling;
  std::vector<std::string> stop_strings;
  bool ignore_end = false;
  std::string cache_salt;  ///< Only requests with the same one share cached prompts.
  std::string end_user;    ///< Those for different ones share only the system prompt and tools.
  bool drops_old_turns = false;          ///< If a chat is too long for the context.
  bool has_unenforced_grammar = false;   ///< A tool's, which the model is only shown.
  std::optional<uint32_t> top_logprobs;  ///< Set if logprobs are wanted at all.
  bool echo = false;
  api::ReplyOptions continuation{.chat = false};  ///< For inputs that are no chats.
  uint32_t dimensions = 0;  ///< Those that embeddings will be cut to; 0 for all.
  bool truncates = true;    ///< If false, an input that an embedding model would cut is an error.
  std::optional<std::string> prompt_name;  ///< Of an embedding model. Unset for its default.
};

struct Scores {
  float logprob = 0;
  std::vector<tenon_logprob> top;
};

enum class Finish { end_token, stop_string, length, tool_calls };

struct Part {
  tenon_part_kind kind;
  std::string text;
};

/// The next piece of one choice.
struct Event {
  uint32_t choice = 0;
  api::Token token = TENON_NO_TOKEN;
  std::string text;              ///< Valid UTF-8, and perhaps none.
  bool echoed = false;           ///< It is of the prompt.
  bool is_end_token = false;     ///< It comes only if logprobs are wanted, and has no text.
  std::optional<Scores> scores;  ///< Nothing predicts a prompt's first token.
  std::optional<Finish> finish;  ///< Only in a choice's last event, which has no token or text.
  std::string stop_string;       ///< The one that ended it.
  bool fills_context = false;    ///< It ended for `length`, but not at `max_tokens`.
  std::vector<Part> parts;       ///< Of a chat's reply. `text` repeats those that are text.
  std::vector<float> values;     ///< An embedding, a score, or the logits of labels.
  uint64_t cut_tokens = 0;       ///< Of the input of that embedding or score.
};

/// What is known once the model has accepted a generation.
struct Acceptance {
  std::string model;
  uint32_t choices = 0;
  std::shared_ptr<const api::Tokenizer> tokenizer;  ///< May be null.
  uint64_t prompt_tokens = 0;
  std::string unenforced;  ///< Keywords of its schemas.
};

struct Usage {
  uint64_t prompt_tokens = 0;
  uint64_t cached_tokens = 0;
  uint64_t generated_tokens = 0;
  uint64_t reasoning_tokens = 0;  ///< Of those.
};

}  // namespace tenon::server
