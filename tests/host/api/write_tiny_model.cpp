// write_tiny_model FOLDER LAYERS SCRIPT [repeat]: the C++ tests' tiny model, for the Python ones.

#include <iostream>

#include "tests/support/tiny_model_folder.hpp"

int main(int argc, char** argv) {
  if (argc != 4 && argc != 5) {
    std::cerr << "usage: write_tiny_model FOLDER LAYERS SCRIPT [repeat]\n";
    return 2;
  }
  const bool repeats = argc == 5;
  const tenon::testing::TinyModelFolder folder({.layers = static_cast<uint32_t>(std::stoi(argv[2])),
                                                .context = repeats ? 1U << 20 : 256,
                                                .script = argv[3],
                                                .repeats_script = repeats});
  std::filesystem::copy(folder.path(), argv[1]);
}
