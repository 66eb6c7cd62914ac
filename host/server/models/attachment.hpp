#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <tenon/tenon.hpp>

namespace tenon::server {

/// An image or a video of a request. All its prompts share it, and so it is decoded once.
class MediaFile {
 public:
  MediaFile(uint64_t kind, std::string field, std::string bytes)
      : kind_(kind), field_(std::move(field)), bytes_(std::move(bytes)) {}

  bool is_video() const { return kind_ == TENON_MEDIA_VIDEO; }

  /// Always for the same model, and by one thread at a time.
  const tenon_media* open(const api::Model& model);

 private:
  uint64_t kind_;
  std::string field_;
  std::string bytes_;  ///< Until it is open.
  std::optional<api::Media> media_;
};

struct Attachment {
  size_t offset = 0;  ///< In the text of its message.
  std::shared_ptr<MediaFile> file;
};

}  // namespace tenon::server
