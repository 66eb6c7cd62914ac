#include "core/text/chat/media_parts.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

namespace tenon::chat {
namespace {

/// The next place from `from` on where the template itself has written `marker`.
size_t find_marker(const PromptText& prompt, std::string_view marker, size_t from) {
  if (marker.empty()) return std::string::npos;
  size_t at = prompt.text.find(marker, from);
  for (; at != std::string::npos; at = prompt.text.find(marker, at + 1)) {
    const auto plain = std::ranges::upper_bound(prompt.plain, at, {}, &PromptText::Range::end);
    if (plain == prompt.plain.end() || plain->begin >= at + marker.size()) break;
  }
  return at;
}

}  // namespace

std::vector<Part::Media> media_of(const Messages& messages) {
  std::vector<Part::Media> media;
  for (const Message& message : messages) {
    for (const Part& part : message.parts) {
      if (part.media) media.push_back(*part.media);
    }
  }
  return media;
}

Messages with_media_in_user_turns(Messages messages) {
  Messages moved;
  std::vector<Part> waiting;
  const auto flush = [&] {
    if (!waiting.empty())
      moved.push_back({.role = Role::user, .parts = std::exchange(waiting, {})});
  };
  for (Message& message : messages) {
    if (message.role != Role::tool) flush();
    if (message.role != Role::user) {
      const auto is_media = [](const Part& part) { return part.media.has_value(); };
      std::ranges::copy_if(message.parts, std::back_inserter(waiting), is_media);
      const bool has_media = std::erase_if(message.parts, is_media) > 0;
      if (has_media && !message.has_content()) message.parts = {{.text = "(see the attachment)"}};
    }
    moved.push_back(std::move(message));
  }
  flush();
  return moved;
}

std::optional<std::vector<MediaPlace>> find_media(const PromptText& prompt,
                                                  const std::vector<Part::Media>& media,
                                                  const MediaMarkers& markers) {
  std::vector<MediaPlace> places;
  size_t image = find_marker(prompt, markers.image, 0);
  size_t video = find_marker(prompt, markers.video, 0);
  for (const auto [index, is_video] : media) {
    size_t& own = is_video ? video : image;
    if (own >= (is_video ? image : video)) return std::nullopt;
    const std::string_view marker = is_video ? markers.video : markers.image;
    places.push_back({{own, own + marker.size()}, index});
    own = find_marker(prompt, marker, own + marker.size());
  }
  return image == video ? std::optional(places) : std::nullopt;
}

}  // namespace tenon::chat
