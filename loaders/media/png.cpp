#include <algorithm>
#include <new>
#include <vector>

#include <png.h>

#include "loaders/media/decoders.hpp"

namespace tenon::media {
namespace {

struct PngReader {
  explicit PngReader(Bytes bytes)
      : rest(bytes),
        png(png_create_read_struct(
            PNG_LIBPNG_VER_STRING, nullptr,
            [](png_structp, png_const_charp cause) { fail_as_damaged("PNG", cause); },
            [](png_structp, png_const_charp) {})),
        info(png_create_info_struct(png)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  static void read(png_structp png, png_bytep out, size_t count) {
    Bytes& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest;
    if (count > rest.size()) fail_as_damaged("PNG", "it is cut short");
    std::ranges::copy(rest.first(count), out);
    rest = rest.subspan(count);
  }

  Bytes rest;
  png_structp png;
  png_infop info;
};

}  // namespace

Image decode_png(Bytes bytes, const SizeCheck& check) {
  PngReader reader(bytes);
  png_structp png = reader.png;
  png_infop info = reader.info;
  if (info == nullptr) throw std::bad_alloc();
  png_set_read_fn(png, &reader, PngReader::read);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // `check` has a better message.
  // Compressed text and colour profiles could be far larger than the file, and change no pixel.
  constexpr png_byte unneeded[] = "iCCP\0iTXt\0zTXt";
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, unneeded, 3);
  png_read_info(png, info);
  const Extent size{png_get_image_height(png, info), png_get_image_width(png, info)};
  check(size);

  png_set_expand(png);
  png_set_scale_16(png);
  png_set_gray_to_rgb(png);
  png_set_add_alpha(png, 0xffff, PNG_FILLER_AFTER);
  png_set_interlace_handling(png);
  png_read_update_info(png, info);
  std::vector<uint8_t> rgba(4 * size.area());
  std::vector<png_bytep> lines(size.height);
  for (size_t y = 0; y < lines.size(); ++y) lines[y] = &rgba[4 * y * size.width];
  png_read_image(png, lines.data());
  png_read_end(png, info);

  png_uint_32 exif_size = 0;
  png_bytep exif = nullptr;
  png_get_eXIf_1(png, info, &exif_size, &exif);
  Image image = on_white(std::exchange(rgba, {}).data(), size);
  return turn_upright(std::move(image), {exif, exif_size});
}

}  // namespace tenon::media
