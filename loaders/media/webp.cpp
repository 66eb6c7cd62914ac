#include <memory>

#include <webp/demux.h>

#include "loaders/media/decoders.hpp"

namespace tenon::media {

/// Of an animation, this is the first frame.
Image decode_webp(Bytes bytes, const SizeCheck& check) {
  int width = 0;
  int height = 0;
  if (WebPGetInfo(bytes.data(), bytes.size(), &width, &height) == 0) {
    fail_as_damaged("WebP", "its header cannot be read");
  }
  const Extent size{static_cast<uint32_t>(height), static_cast<uint32_t>(width)};
  check(size);

  const WebPData data{bytes.data(), bytes.size()};
  std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo canvas{};
  uint8_t* rgba = nullptr;
  int milliseconds = 0;
  if (!decoder || WebPAnimDecoderGetInfo(decoder.get(), &canvas) == 0 ||
      Extent{canvas.canvas_height, canvas.canvas_width} != size ||
      WebPAnimDecoderGetNext(decoder.get(), &rgba, &milliseconds) == 0) {
    fail_as_damaged("WebP", "it is cut short, or its pixels cannot be read");
  }
  WebPChunkIterator exif{};
  WebPDemuxGetChunk(WebPAnimDecoderGetDemuxer(decoder.get()), "EXIF", 1, &exif);
  return turn_upright(on_white(rgba, size), {exif.chunk.bytes, exif.chunk.size});
}

}  // namespace tenon::media
