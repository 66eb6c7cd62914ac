// From a rendered chat and its images and videos to the tokens that a model reads.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/models/model_config.hpp"
#include "core/support/memory_account.hpp"
#include "core/text/prompt_text.hpp"
#include "core/text/tokenizer/tokenizer.hpp"
#include "core/vision/media.hpp"
#include "core/vision/picture.hpp"

namespace tenon {

struct MediaPrompt {
  std::vector<TokenId> tokens;  ///< With one for each row of an image.
  std::vector<PromptImage> images;
};

struct MediaPromptSettings {
  const ModelConfig& encoder;
  const Tokenizer& tokenizer;
  uint32_t vocabulary;                     ///< The decoder's.
  std::shared_ptr<MemoryAccount> account;  ///< For the frames of videos. May be null.
};

MediaMarkers markers_of(const ModelConfig& encoder);

/// Replaces each marker by what the model's processor would write. Videos are decoded now, and
/// images only if their features are needed.
MediaPrompt expand_media(const PromptText& text, std::span<const MediaPlace> places,
                         std::span<const std::shared_ptr<const Media>> media,
                         const MediaPromptSettings& settings);

}  // namespace tenon
