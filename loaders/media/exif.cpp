#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include <libexif/exif-data.h>

#include "loaders/media/decoders.hpp"

namespace tenon::media {
namespace {

/// From 1 to 8. Like viewers, it takes a damaged record to say nothing.
unsigned read_orientation(Bytes exif) {
  static constexpr std::array<uint8_t, 6> header{'E', 'x', 'i', 'f', 0, 0};
  std::vector<uint8_t> record(exif.begin(), exif.end());
  if (record.size() < header.size() || !std::ranges::equal(exif.first(header.size()), header)) {
    record.insert(record.begin(), header.begin(), header.end());
  }
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(record.data(), static_cast<unsigned>(record.size())),
      exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  const unsigned orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

}  // namespace

Image turn_upright(Image image, Bytes exif) {
  const unsigned orientation = exif.empty() ? 1 : read_orientation(exif);
  if (orientation == 1) return image;
  const bool transposes = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const auto [height, width] = image.size;
  Image upright(transposes ? Extent{width, height} : image.size);
  for (size_t y = 0; y < height; ++y) {
    const size_t line = from_bottom ? height - 1 - y : y;
    for (size_t x = 0; x < width; ++x) {
      const size_t column = from_right ? width - 1 - x : x;
      std::copy_n(
          image.row(y) + x * Image::channels, Image::channels,
          upright.row(transposes ? column : line) + (transposes ? line : column) * Image::channels);
    }
  }
  return upright;
}

}  // namespace tenon::media
