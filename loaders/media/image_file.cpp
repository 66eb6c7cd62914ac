#include <algorithm>
#include <array>
#include <utility>

#include "loaders/media/decoders.hpp"

namespace tenon {
namespace media {
namespace {

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view format;
  Decoder* decode = nullptr;  ///< Null for one that is only named in the error.
};

constexpr auto signatures = std::to_array<Signature>({
    {0, "\xff\xd8\xff", "JPEG", decode_jpeg},
    {0, "\x89PNG", "PNG", decode_png},
    {8, "WEBP", "WebP", decode_webp},
    {0, "GIF8", "GIF"},
    {4, "ftyphei", "HEIC"},
    {4, "ftypmif1", "HEIF"},
    {4, "ftypavi", "AVIF"},
    {4, "ftyp", "video"},
    {0, "BM", "BMP"},
    {0, "II*", "TIFF"},
    {0, "%PDF", "PDF"},
    {0, "<", "text or SVG"},
});

Decoder* decoder_for(std::string_view bytes) {
  for (const auto& [offset, expected, format, decode] : signatures) {
    if (!bytes.substr(std::min(offset, bytes.size())).starts_with(expected)) continue;
    if (decode != nullptr) return decode;
    fail(ErrorKind::invalid_argument, "is a {} file, but an image must be JPEG, PNG or WebP",
         format);
  }
  fail(ErrorKind::invalid_argument, "is not a JPEG, PNG or WebP file");
}

class ImageFile final : public MediaFile {
 public:
  ImageFile(std::string own_name, std::string_view bytes,
            const std::shared_ptr<MemoryAccount>& account)
      : MediaFile(std::move(own_name), bytes, max_image_bytes, account) {
    Reservation memory;
    size = read([&](Extent stated) { memory = admit(stated); }).size;
  }

  /// This is not counted in the account: one image at a time is decoded for an encoder, and a
  /// request that was admitted should not fail for it.
  void decode(std::span<const uint32_t> /*frames*/, const FrameSink& take) const override {
    take(read([](Extent /*stated*/) {}));
  }

 private:
  Image read(const SizeCheck& check) const {
    Image image;
    with_name([&] {
      const Bytes all(reinterpret_cast<const uint8_t*>(bytes().data()), bytes().size());
      image = decoder_for(bytes())(all, check);
    });
    return image;
  }
};

}  // namespace

MediaFile::MediaFile(std::string own_name, std::string_view bytes, uint64_t max_bytes,
                     const std::shared_ptr<MemoryAccount>& account)
    : account_(account), memory_(account, MemoryUse::requests) {
  name = std::move(own_name);
  if (bytes.empty()) fail(ErrorKind::invalid_argument, "{} is empty", name);
  if (bytes.size() > max_bytes) {
    fail(ErrorKind::invalid_argument, "{} has {}, but the limit is {}", name,
         size_text(bytes.size()), size_text(max_bytes));
  }
  memory_.resize(bytes.size(), name);
  bytes_ = bytes;
  Hasher hasher;
  hasher.add(std::span(bytes));
  hash = hasher.finish();
}

Reservation MediaFile::admit(Extent pixels) const {
  if (pixels.area() > max_image_pixels || std::max(pixels.height, pixels.width) > max_image_side) {
    fail(ErrorKind::invalid_argument,
         "is {} x {} pixels, but the limits are {} on a side and {} in all", pixels.width,
         pixels.height, max_image_side, max_image_pixels);
  }
  // A second copy is needed to blend it or to turn it.
  const uint64_t bytes = pixels.area() * (2 * Image::channels + 1);
  if (account_ && bytes > account_->request_allowance()) {
    fail(ErrorKind::invalid_argument,
         "needs {} to decode, but the memory budget leaves {} for all requests; send fewer pixels, "
         "or raise the budget",
         size_text(bytes), size_text(account_->request_allowance()));
  }
  Reservation memory(account_, MemoryUse::requests);
  memory.resize(bytes, "decoding " + name);
  return memory;
}

void MediaFile::with_name(const std::function<void()>& body) const try {
  body();
} catch (const Error& error) {
  if (error.kind() != ErrorKind::invalid_argument) throw;
  fail(error.kind(), "{} {}", name, error.what());
}

Image on_white(const uint8_t* rgba, Extent size) {
  Image image(size);
  for (size_t pixel = 0; pixel < size.area(); ++pixel, rgba += 4) {
    for (size_t channel = 0; channel < Image::channels; ++channel) {
      image.pixels[pixel * Image::channels + channel] =
          static_cast<uint8_t>(255 - ((255 - rgba[channel]) * rgba[3] + 127) / 255);
    }
  }
  return image;
}

}  // namespace media

std::shared_ptr<const Media> open_image(std::string name, std::string_view bytes,
                                        const std::shared_ptr<MemoryAccount>& account) {
  return std::make_shared<media::ImageFile>(std::move(name), bytes, account);
}

}  // namespace tenon
