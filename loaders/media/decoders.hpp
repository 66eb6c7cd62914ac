// What the decoders of each format share.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "core/support/error.hpp"
#include "core/support/size_text.hpp"
#include "loaders/media/media_file.hpp"

namespace tenon::media {

using Bytes = std::span<const uint8_t>;

/// Told the size that a header states, before any pixel is decoded. It throws to refuse it.
using SizeCheck = std::function<void(Extent size)>;

/// Each gives the image upright. The text of its error follows the image's name.
using Decoder = Image(Bytes bytes, const SizeCheck& check);
Decoder decode_jpeg, decode_png, decode_webp;

[[noreturn]] inline void fail_as_damaged(std::string_view format, std::string_view cause) {
  fail(ErrorKind::invalid_argument, "is a damaged {} file: {}", format, cause);
}

/// From pixels of four bytes, whose alpha is not premultiplied.
Image on_white(const uint8_t* rgba, Extent size);

/// Applies the orientation that `exif` has, with or without JPEG's "Exif" before it.
Image turn_upright(Image image, Bytes exif);

/// Keeps a file's bytes.
class MediaFile : public Media {
 protected:
  MediaFile(std::string own_name, std::string_view bytes, uint64_t max_bytes,
            const std::shared_ptr<MemoryAccount>& account);

  /// Fails if it is past the limits. Returns the memory for decoding that many pixels.
  Reservation admit(Extent pixels) const;

  /// Runs `body`, and puts the name before the cause of its failure.
  void with_name(const std::function<void()>& body) const;

  const std::string& bytes() const { return bytes_; }

 private:
  std::shared_ptr<MemoryAccount> account_;
  Reservation memory_;
  std::string bytes_;
};

}  // namespace tenon::media
