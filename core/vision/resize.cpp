// Separable resampling in fixed point: across first, to 8 bits, and then down.

#include "core/vision/resize.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>
#include <utility>

namespace tenon {
namespace {

double sinc(double x) {
  return x == 0 ? 1 : std::sin(std::numbers::pi * x) / (std::numbers::pi * x);
}

double radius_of(Filter filter) {
  return filter == Filter::bilinear ? 1 : filter == Filter::bicubic ? 2 : 3;
}

double response(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (x >= radius_of(filter)) return 0;
  if (filter == Filter::bilinear) return 1 - x;
  if (filter == Filter::lanczos) return sinc(x) * sinc(x / 3);
  // Keys' cubic, with a = -1/2.
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2;
}

/// For each output along one axis, the inputs that it mixes and their weights.
class Taps {
 public:
  Taps(uint32_t inputs, uint32_t outputs, Filter filter) {
    const double scale = static_cast<double>(inputs) / outputs;
    const double stretch = std::max(scale, 1.0);
    const double reach = radius_of(filter) * stretch;
    std::vector<double> exact;
    for (uint32_t output = 0; output < outputs; ++output) {
      const double centre = (output + 0.5) * scale;
      const auto first = static_cast<uint32_t>(std::max(centre - reach + 0.5, 0.0));
      const auto end = static_cast<uint32_t>(std::min<double>(centre + reach + 0.5, inputs));
      for (uint32_t input = first; input < end; ++input) {
        exact.push_back(response(filter, (input - centre + 0.5) / stretch));
      }
      const std::span own = std::span(exact).last(end - first);
      const double sum = std::accumulate(own.begin(), own.end(), 0.0);
      for (double& weight : own) weight /= sum;
      firsts_.push_back(first);
      offsets_.push_back(exact.size());
    }
    // As many fractional bits as 16-bit weights have room for.
    const double largest = std::ranges::max(exact);
    while (bits_ < 22 && std::lround(std::ldexp(largest, bits_ + 1)) <= INT16_MAX) ++bits_;
    for (const double weight : exact) {
      weights_.push_back(static_cast<int16_t>(std::lround(std::ldexp(weight, bits_))));
    }
  }

  uint32_t first(size_t output) const { return firsts_[output]; }
  std::span<const int16_t> weights(size_t output) const {
    return std::span(weights_).subspan(offsets_[output], offsets_[output + 1] - offsets_[output]);
  }
  int bits() const { return bits_; }

 private:
  std::vector<uint32_t> firsts_;
  std::vector<size_t> offsets_{0};
  std::vector<int16_t> weights_;
  int bits_ = 1;
};

uint8_t to_level(int32_t sum, int bits) {
  return static_cast<uint8_t>(std::clamp((sum + (1 << (bits - 1))) >> bits, 0, 255));
}

Image resize_across(const Image& image, uint32_t width, Filter filter) {
  const Taps taps(image.size.width, width, filter);
  const int bits = taps.bits();
  Image result({image.size.height, width});
  for (uint32_t y = 0; y < image.size.height; ++y) {
    const uint8_t* from = image.row(y);
    uint8_t* to = result.row(y);
    for (uint32_t x = 0; x < width; ++x) {
      const uint8_t* pixel = from + taps.first(x) * Image::channels;
      std::array<int32_t, Image::channels> sums{};
      for (const int16_t weight : taps.weights(x)) {
        for (int32_t& sum : sums) sum += weight * *pixel++;
      }
      for (const int32_t sum : sums) *to++ = to_level(sum, bits);
    }
  }
  return result;
}

Image resize_down(const Image& image, uint32_t height, Filter filter) {
  const Taps taps(image.size.height, height, filter);
  Image result({height, image.size.width});
  std::vector<int32_t> sums(image.row_bytes());
  for (uint32_t y = 0; y < height; ++y) {
    std::ranges::fill(sums, 0);
    uint32_t source = taps.first(y);
    for (const int16_t weight : taps.weights(y)) {
      std::transform(sums.begin(), sums.end(), image.row(source++), sums.begin(),
                     [weight](int32_t sum, uint8_t level) { return sum + weight * level; });
    }
    std::ranges::transform(sums, result.row(y),
                           [bits = taps.bits()](int32_t sum) { return to_level(sum, bits); });
  }
  return result;
}

}  // namespace

Image resize(Image image, Extent size, Filter filter) {
  if (size.width != image.size.width) image = resize_across(image, size.width, filter);
  if (size.height != image.size.height) image = resize_down(image, size.height, filter);
  return image;
}

}  // namespace tenon
