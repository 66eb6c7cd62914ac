#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/engine/cache/page_hash.hpp"
#include "core/engine/model/model.hpp"
#include "core/engine/vision/encoder_queue.hpp"

namespace tenon {

/// The images in a sequence's prompt. It holds the features of only those that are next.
class SequenceImages {
 public:
  SequenceImages() = default;

  /// Fails unless the model can compute them. Rows from `first_output` on need logits.
  SequenceImages(std::vector<PromptImage> images, const Model& model, uint32_t prompt_tokens,
                 uint32_t first_output);

  std::span<const ImageSpan> spans() const { return spans_; }
  std::vector<CacheKey::Image> cache_keys() const;

  /// Asks for the features of the positions [first, end), and lets go of all others. False until
  /// they are done. Throws what one has failed with.
  bool fetch(uint32_t first, uint32_t end, EncoderQueue& encoder, uint32_t adapter,
             const std::optional<Sha256>& scope);

 private:
  std::vector<PromptImage> images_;
  std::vector<ImageSpan> spans_;                           ///< By image.
  std::vector<std::shared_ptr<const Features>> features_;  ///< By image.
};

}  // namespace tenon
