// quantized_driver FOLDER: converts the one quantized matrix in a folder. Prints a line with
// decode_driver's arguments for it, a line with the order of its columns, and then its rows.

#include <iostream>

#include <fmt/format.h>

#include "core/support/error.hpp"
#include "loaders/quantized/convert_quantized.hpp"
#include "loaders/safetensors/safetensors.hpp"

namespace {

void print(const tenon::Tensor& matrix) {
  const auto& [group, scales, order] = matrix.grouping;
  std::cout << matrix.encoding->name << ' ' << matrix.columns;
  if (scales != nullptr) std::cout << ' ' << group << ' ' << scales->name;
  std::cout << '\n' << (order ? fmt::to_string(fmt::join(*order, " ")) : "") << '\n';

  constexpr size_t slab_rows = 61;  // Out of step with every word, block and band.
  for (size_t first = 0; first < matrix.rows; first += slab_rows) {
    std::string slab(std::min(slab_rows, matrix.rows - first) * matrix.row_bytes(), '\0');
    matrix.read(first, std::as_writable_bytes(std::span(slab)));
    std::cout << slab;
  }
}

}  // namespace

int main(int argc, char** argv) {
  using namespace tenon;
  if (argc != 2) return 2;
  try {
    const auto tensors = convert_quantized(read_safetensors_folder(argv[1]), argv[1], {});
    if (tensors.size() != 1 || !tensors.front().converted) return 2;
    print(*tensors.front().converted);
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
