#include <array>
#include <cstdio>
#include <cstring>
#include <vector>

// After <cstdio>, which it needs.
#include <jerror.h>
#include <jpeglib.h>

#include "loaders/media/decoders.hpp"

namespace tenon::media {
namespace {

/// Each scan of a progressive file costs a pass over the image. Encoders write about ten.
constexpr int max_scans = 200;

[[noreturn]] void fail_jpeg(j_common_ptr state) {
  std::array<char, JMSG_LENGTH_MAX> cause{};
  state->err->format_message(state, cause.data());
  fail_as_damaged("JPEG", cause.data());
}

/// The library would make up the pixels that it cannot read. Its other warnings are about quirks
/// that many cameras have.
void check_jpeg_warning(j_common_ptr state, int level) {
  const int code = state->err->msg_code;
  if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                    code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC)) {
    fail_jpeg(state);
  }
}

void check_scans(j_common_ptr state) {
  if (reinterpret_cast<j_decompress_ptr>(state)->input_scan_number <= max_scans) return;
  fail_as_damaged("JPEG", fmt::format("it has over {} scans", max_scans));
}

struct JpegReader : jpeg_decompress_struct {
  explicit JpegReader(Bytes bytes) : jpeg_decompress_struct{} {
    err = jpeg_std_error(&errors);
    errors.error_exit = fail_jpeg;
    errors.emit_message = check_jpeg_warning;
    jpeg_create_decompress(static_cast<j_decompress_ptr>(this));
    progress = &monitor;
    jpeg_mem_src(this, bytes.data(), bytes.size());
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(this); }

  Bytes exif() const {
    for (jpeg_saved_marker_ptr saved = marker_list; saved != nullptr; saved = saved->next) {
      if (saved->data_length > 4 && std::memcmp(saved->data, "Exif", 4) == 0) {
        return {saved->data, saved->data_length};
      }
    }
    return {};
  }

  jpeg_error_mgr errors{};
  jpeg_progress_mgr monitor{.progress_monitor = check_scans};
};

/// Adobe's files, which nearly all are, hold the light that each ink lets through.
void cmyk_to_rgb(Bytes inks, bool is_inverted, uint8_t* rgb) {
  const auto light = [&](size_t index) { return is_inverted ? inks[index] : 255 - inks[index]; };
  for (size_t pixel = 0; pixel < inks.size(); pixel += 4) {
    for (size_t channel = 0; channel < Image::channels; ++channel) {
      *rgb++ = static_cast<uint8_t>((light(pixel + channel) * light(pixel + 3) + 127) / 255);
    }
  }
}

}  // namespace

Image decode_jpeg(Bytes bytes, const SizeCheck& check) {
  JpegReader jpeg(bytes);
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&jpeg, TRUE);
  check({jpeg.image_height, jpeg.image_width});
  const bool is_cmyk = jpeg.num_components == 4;
  jpeg.out_color_space = is_cmyk ? JCS_CMYK : JCS_RGB;
  jpeg_start_decompress(&jpeg);

  Image image({jpeg.output_height, jpeg.output_width});
  std::vector<uint8_t> inks(is_cmyk ? size_t{4} * image.size.width : 0);
  for (size_t y = 0; y < image.size.height; ++y) {
    JSAMPROW line = is_cmyk ? inks.data() : image.row(y);
    jpeg_read_scanlines(&jpeg, &line, 1);
    cmyk_to_rgb(inks, jpeg.saw_Adobe_marker != 0, image.row(y));
  }
  return turn_upright(std::move(image), jpeg.exif());
}

}  // namespace tenon::media
