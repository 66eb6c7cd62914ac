// Images and videos from the bytes of their files. Each fails as invalid_argument, with `name` and
// the cause, for bytes that are damaged, of another format, or past a limit.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "core/support/memory_account.hpp"
#include "core/vision/media.hpp"

namespace tenon {

inline constexpr size_t max_media = 256;  ///< In one prompt.
inline constexpr uint64_t max_image_bytes = uint64_t{64} << 20;
inline constexpr uint64_t max_video_bytes = uint64_t{1} << 30;
inline constexpr uint64_t max_image_pixels = uint64_t{1} << 27;  ///< Also of a frame.
inline constexpr uint32_t max_image_side = 32'768;

/// JPEG, PNG or WebP. It is decoded once here, to be sure that it can be. The account, which may
/// be null, counts its bytes, and its pixels while they are decoded.
std::shared_ptr<const Media> open_image(std::string name, std::string_view bytes,
                                        const std::shared_ptr<MemoryAccount>& account);

/// Through the programs ffprobe and ffmpeg.
std::shared_ptr<const Media> open_video(std::string name, std::string_view bytes,
                                        const std::shared_ptr<MemoryAccount>& account);

}  // namespace tenon
