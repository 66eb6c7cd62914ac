#include "matmul/matrix.hpp"

#include <string>

#include "formats/tables.hpp"

namespace tenon::cpu {

const MatrixFormat& matrix_format(std::string_view encoding) {
  for (const auto table : {float_formats(), small_block_formats(), super_block_formats(),
                           plain_block_formats(), grouped_integer_formats()}) {
    for (const MatrixFormat& format : table) {
      if (format.encoding == encoding) return format;
    }
  }
  plugin::refuse("no kernel for the encoding " + std::string(encoding));
}

}  // namespace tenon::cpu
