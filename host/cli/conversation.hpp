#pragma once

#include <span>
#include <string>
#include <vector>

#include "host/cli/commands.hpp"
#include "host/cli/library.hpp"

namespace tenon::cli {

/// A model that replies to messages as the options of `run` say, and remembers the conversation.
class Conversation {
 public:
  /// Fails if the model has no tokenizer, or needs a chat template and has none.
  Conversation(const RunOptions& options, Console& console);

  /// The tokens that ask for a reply to `message`, after the conversation so far.
  std::vector<api::Token> prompt_for(const std::string& message) const;

  bool leaves_room_for_a_reply(std::span<const api::Token> prompt) const {
    return prompt.size() < context();
  }

  /// Streams the reply to the standard output, and returns it. Its reasoning goes to the standard
  /// error. Ctrl-C cuts it short, and leaves the interrupt for the caller to see.
  std::string reply(std::span<const api::Token> prompt) const;

  void remember(std::string message, std::string reply);
  void forget() { turns_.clear(); }

  uint32_t context() const { return loaded_.info.context; }

 private:
  /// The result points into `biases`.
  api::GenerateOptions generate_options(std::vector<tenon_logit_bias>& biases) const;
  void explain_cut(const api::Result& result) const;

  const RunOptions& options_;
  Console& console_;
  api::ReplyOptions reply_options_;  ///< Read first, so that a wrong path costs no load.
  ModelSession loaded_;
  std::string adapter_;
  api::Tokenizer tokenizer_;
  api::ReplyFormat format_;
  std::vector<api::Message> turns_;
};

}  // namespace tenon::cli
