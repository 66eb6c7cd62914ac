#include "core/models/vision/media_prompt.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/models/vision/vision_family.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

/// The resized frames of a video, which its pictures share.
struct Frames {
  std::vector<Image> images;
  Reservation memory;
};

/// Tokenizes the text between runs of image tokens, and notes where each run is.
class PromptWriter {
 public:
  explicit PromptWriter(const MediaPromptSettings& settings)
      : settings_(settings),
        family_(vision_family_of(settings.encoder)),
        c_(vision_of(settings.encoder)),
        filler_(settings.tokenizer.encode(family_.image_token, false)) {}

  void add_text(const PromptText& whole, size_t begin, size_t end) {
    const size_t offset = pending_.text.size();
    for (const PromptText::Range& range : whole.plain) {
      if (range.end <= begin || range.begin >= end) continue;
      pending_.plain.push_back({offset + std::max(range.begin, begin) - begin,
                                offset + std::min(range.end, end) - begin});
    }
    pending_.text.append(whole.text, begin, end - begin);
  }

  void add_image(const std::shared_ptr<const Media>& image) {
    const Tiling tiling = tile(*image, [&] { return family_.tile(c_, image->size); });
    static constexpr std::array<uint32_t, 1> only_frame{0};
    Picture picture = describe(*image, only_frame, tiling);
    picture.render = [image, tiling, filter = filter()] {
      std::vector<Image> tiles;
      image->decode(only_frame,
                    [&](Image frame) { tiles = cut_tiles(std::move(frame), tiling, filter); });
      return tiles;
    };
    add_picture(family_.text(c_, tiling), std::move(picture));
  }

  void add_video(const Media& video) {
    const VideoFormat& format = family_.video;
    const std::vector<uint32_t> chosen = format.sample(c_, video.frame_count, video.fps);
    const auto frames =
        std::make_shared<Frames>(Frames{{}, {settings_.account, MemoryUse::requests}});
    Tiling tiling;
    video.decode(chosen, [&](Image frame) {
      if (frames->images.empty()) {
        tiling = tile(video, [&] { return format.tile(c_, frame.size, chosen.size()); });
        frames->memory.resize(chosen.size() * tiling.tile().area() * Image::channels, video.name);
      }
      frames->images.push_back(resize(std::move(frame), tiling.tile(), filter()));
    });
    for (size_t first = 0; first < chosen.size(); first += c_.patch_frames) {
      const std::span own = std::span(chosen).subspan(
          first, std::min<size_t>(c_.patch_frames, chosen.size() - first));
      Picture picture = describe(video, own, tiling);
      picture.render = [frames, first, count = own.size()] {
        const std::span images = std::span(frames->images).subspan(first, count);
        return std::vector<Image>(images.begin(), images.end());
      };
      if (first > 0) pending_.text += format.separator;
      add_picture(format.text((own.front() / video.fps + own.back() / video.fps) / 2),
                  std::move(picture));
    }
  }

  MediaPrompt finish() && {
    flush();
    return std::move(prompt_);
  }

 private:
  Filter filter() const { return static_cast<Filter>(c_.filter); }
  uint32_t rows_of(const Tiling& tiling) const {
    return static_cast<uint32_t>(c_.tokens_of(tiling.tile()).area()) * tiling.count();
  }

  Tiling tile(const Media& media, const auto& choose) const try {
    Tiling tiling = choose();
    if (rows_of(tiling) <= c_.max_tokens) return tiling;
    fail(ErrorKind::invalid_argument, "its shape needs {} tokens, but max_image_tokens is {}",
         rows_of(tiling), c_.max_tokens);
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", media.name, error.what());
  }

  /// A cache serves one model, whose filter and normalization never change.
  Picture describe(const Media& media, std::span<const uint32_t> frames,
                   const Tiling& tiling) const {
    Hasher hasher;
    hasher.add(std::span(media.hash));
    hasher.add(media.is_video() ? 1 : 0);
    hasher.add(frames);
    hasher.add(std::span(tiling.sizes));
    hasher.add(std::span(&tiling.grid, 1));
    return {hasher.finish(), tiling.tile(), tiling.count(), rows_of(tiling)};
  }

  void add_picture(std::string_view text, Picture described) {
    const auto picture = std::make_shared<const Picture>(std::move(described));
    const auto count = static_cast<uint32_t>(picture->rows / std::ranges::count(text, image_run));
    uint32_t row = 0;
    for (const char c : text) {
      if (c != image_run) {
        pending_.text += c;
        continue;
      }
      flush();
      std::vector<TokenId>& tokens = prompt_.tokens;
      prompt_.images.push_back({picture, std::exchange(row, row + count),
                                static_cast<uint32_t>(tokens.size()), count,
                                c_.tokens_of(picture->tile).width});
      // Some GGUF files leave the image token out of their vocabulary.
      const bool has_filler =
          filler_.size() == 1 && std::cmp_less(filler_[0], settings_.vocabulary);
      tokens.resize(tokens.size() + count, has_filler ? filler_[0] : 0);
    }
  }

  void flush() {
    const std::vector<TokenId> tokens = settings_.tokenizer.encode(std::exchange(pending_, {}));
    prompt_.tokens.insert(prompt_.tokens.end(), tokens.begin(), tokens.end());
  }

  const MediaPromptSettings& settings_;
  const VisionFamily& family_;
  const VisionConfig& c_;
  std::vector<TokenId> filler_;
  PromptText pending_;  ///< Since the last run.
  MediaPrompt prompt_;
};

}  // namespace

MediaMarkers markers_of(const ModelConfig& encoder) {
  const VisionFamily& family = vision_family_of(encoder);
  return {family.marker, family.video.marker};
}

MediaPrompt expand_media(const PromptText& text, std::span<const MediaPlace> places,
                         std::span<const std::shared_ptr<const Media>> media,
                         const MediaPromptSettings& settings) {
  PromptWriter writer(settings);
  size_t done = 0;
  for (const MediaPlace& place : places) {
    writer.add_text(text, std::exchange(done, place.marker.end), place.marker.begin);
    const std::shared_ptr<const Media>& own = media[place.index];
    own->is_video() ? writer.add_video(*own) : writer.add_image(own);
  }
  writer.add_text(text, done, text.text.size());
  return std::move(writer).finish();
}

}  // namespace tenon
