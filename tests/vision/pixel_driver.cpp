// Prints the pixels of an image, or the tiles that a model's encoder is given for it: for each, a
// line with its height and width, and then its RGB bytes.
//
//   pixel_driver IMAGE [MODEL]

#include <array>
#include <fstream>
#include <iostream>
#include <iterator>

#include "core/models/vision/vision_family.hpp"
#include "loaders/media/media_file.hpp"
#include "loaders/model/load_checkpoint.hpp"
#include "loaders/vision/load_encoder.hpp"

namespace tenon {
namespace {

std::vector<Image> tiles_for(const char* model, Image image) {
  const Checkpoint encoder = load_encoder(find_encoder(model), load_checkpoint(model, {}).config);
  const VisionConfig& config = vision_of(encoder.config);
  const Tiling tiling = vision_family_of(encoder.config).tile(config, image.size);
  return cut_tiles(std::move(image), tiling, static_cast<Filter>(config.filter));
}

void print_pixels(const char* path, const char* model) {
  std::ifstream file(path, std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  std::vector<Image> images;
  open_image(path, bytes, nullptr)->decode(std::array<uint32_t, 1>{0}, [&](Image image) {
    images.push_back(std::move(image));
  });
  if (model != nullptr) images = tiles_for(model, std::move(images.front()));
  for (const Image& image : images) {
    std::cout << image.size.height << ' ' << image.size.width << '\n';
    std::cout.write(reinterpret_cast<const char*>(image.pixels.data()),
                    static_cast<std::streamsize>(image.pixels.size()));
  }
}

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) {
  try {
    if (argc > 1) tenon::print_pixels(argv[1], argv[2]);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
