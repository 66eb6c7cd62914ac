// Images and videos in requests. They come as bytes: the server fetches and opens nothing.
#pragma once

#include <memory>
#include <string_view>

#include "host/server/base/json.hpp"
#include "host/server/models/chat_format.hpp"

namespace tenon::server {

/// A data URL, or bare base64. `kind` is TENON_MEDIA_IMAGE or TENON_MEDIA_VIDEO.
std::shared_ptr<MediaFile> read_media(const Field& field, uint64_t kind);

/// If `field` is an image or a video, as any dialect spells one, attaches it and returns true.
bool read_media_part(const Field& field, ChatMessage& message);

/// Adds a string, or parts of text and media, to the message.
void read_content(const Field& content, ChatMessage& message);

}  // namespace tenon::server
