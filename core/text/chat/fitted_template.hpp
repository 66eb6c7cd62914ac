#pragma once

#include "core/text/chat/open_reasoning.hpp"
#include "core/text/chat/template_traits.hpp"

namespace tenon {

struct MediaText {
  PromptText text;
  std::vector<MediaPlace> places;  ///< One for each part of the type "image" or "video".
};

/// A chat template that takes any valid chat, since it first fits the chat to what the template can
/// write. docs/tools.md lists the changes. Any number of threads may render one at once.
class FittedTemplate {
 public:
  /// The flags are those of chat::probe_template.
  FittedTemplate(ChatTemplate source, bool reads_calls, bool offers_tools,
                 chat::ReasoningTags reasoning_tags);

  const ChatTemplate& as_given() const { return source_; }

  /// With `continues`, the prompt ends inside the last message, which must be the assistant's.
  PromptText render(const ChatInput& input, bool continues = false) const;

  /// The same for a chat whose parts stand for these videos (true) and images (false), in order.
  MediaText render(const ChatInput& input, bool continues, const std::vector<bool>& is_video,
                   const MediaMarkers& markers) const;

 private:
  ChatTemplate source_;
  chat::TemplateTraits traits_;
  chat::ReasoningTags reasoning_tags_;
};

}  // namespace tenon
