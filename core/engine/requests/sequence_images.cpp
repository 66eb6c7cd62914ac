#include "core/engine/requests/sequence_images.hpp"

#include <algorithm>
#include <utility>

#include "core/support/system_memory.hpp"

namespace tenon {
namespace {

/// The rows of such an image see each other, and so must fit in one step.
void check_two_way(const ImageSpan& span, const Model& model, uint32_t first_output) {
  if (span.count > model.largest_chunk()) {
    fail(ErrorKind::invalid_argument,
         "an image's {} tokens must be computed at once, but the cache has room for only {}; raise "
         "cache_tokens, or lower max_image_tokens",
         span.count, model.largest_chunk());
  }
  if (less_or_zero(span.end(), std::max(first_output, span.first)) > model.step_outputs()) {
    fail(
        ErrorKind::invalid_argument,
        "an image's {} tokens must be computed at once, but there is memory for the logits of only "
        "{}; ask for no logits or logprobs of the prompt",
        span.count, model.step_outputs());
  }
}

}  // namespace

SequenceImages::SequenceImages(std::vector<PromptImage> images, const Model& model,
                               uint32_t prompt_tokens, uint32_t first_output)
    : images_(std::move(images)), features_(images_.size()) {
  const ImageInput& input = model.config().images;
  for (const PromptImage& image : images_) {
    ImageSpan span{.first = image.position,
                   .count = image.count,
                   .width = image.width,
                   .origin = image.position};
    span.token = input.padding_token;
    if (!input.is_enabled) fail(ErrorKind::invalid_argument, "the model takes no images");
    if (span.end() > prompt_tokens || (!spans_.empty() && span.first < spans_.back().end())) {
      fail(ErrorKind::internal, "the images of a prompt are out of place");
    }
    if (!spans_.empty()) span.origin = spans_.back().coordinates_at(span.first).front();
    if (input.two_way_rows > 0) check_two_way(span, model, first_output);
    spans_.push_back(span);
  }
}

std::vector<CacheKey::Image> SequenceImages::cache_keys() const {
  std::vector<CacheKey::Image> keys;
  keys.reserve(images_.size());
  for (const PromptImage& image : images_) {
    keys.push_back({image.picture->hash, image.first_row, image.position, image.count});
  }
  return keys;
}

bool SequenceImages::fetch(uint32_t first, uint32_t end, EncoderQueue& encoder, uint32_t adapter,
                           const std::optional<Sha256>& scope) {
  const size_t columns = encoder.encoder().feature_columns();
  std::shared_ptr<const Features> previous;
  bool are_done = true;
  for (size_t i = 0; i < spans_.size(); ++i) {
    ImageSpan& span = spans_[i];
    std::shared_ptr<const Features>& own = features_[i];
    span.features = {};
    if (span.end() <= first || span.first >= end) {
      previous = std::exchange(own, nullptr);
      continue;
    }
    const bool continues = previous && images_[i].picture == images_[i - 1].picture;
    if (!own) own = continues ? previous : encoder.request(images_[i].picture, adapter, scope);
    previous = own;
    if (!own->is_done) {
      are_done = false;
      continue;
    }
    if (own->error) throw Error(*own->error);
    span.features =
        std::span(own->rows).subspan(images_[i].first_row * columns, span.count * columns);
  }
  return are_done;
}

}  // namespace tenon
