#pragma once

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

  /// What asks for a reply to `message`, after the conversation so far.
  api::Prompt prompt_for(const std::string& message) const;

  bool leaves_room_for_a_reply(const api::Prompt& prompt) const {
    return prompt.ids().size() < context();
  }

  /// Streams the reply to the standard output, and returns it. Its reasoning goes to the standard
  /// error. Ctrl-C cuts it short, and leaves the interrupt for the caller to see.
  std::string reply(const api::Prompt& prompt) const;

  /// The same for `--raw`.
  void continue_text(const std::string& text) const;

  void remember(std::string message, std::string reply);
  void forget() { turns_.clear(); }

  uint32_t context() const { return loaded_.info.context; }

 private:
  std::string stream_reply(const auto& prompt) const;
  /// The result points into `biases`.
  api::GenerateOptions generate_options(std::vector<tenon_logit_bias>& biases) const;
  void explain_cut(const api::Result& result) const;

  const RunOptions& options_;
  Console& console_;
  api::ReplyOptions reply_options_;  ///< Read first, so that a wrong path costs no load.
  std::vector<std::string> files_;   ///< Likewise, until they become the media.
  ModelSession loaded_;
  std::string adapter_;
  api::Tokenizer tokenizer_;
  api::ReplyFormat format_;
  std::vector<api::Media> media_;
  std::vector<api::Message> turns_;
};

}  // namespace tenon::cli
