#include "matmul/matrix.hpp"

#include <string>

#include <tenon/plugin/node.hpp>
#include <tenon/plugin/precision.hpp>

#include "formats/tables.hpp"

namespace tenon::cpu {

const Matrix* matrix_of(const tenon_node& node, uint32_t slot, const tenon_limits& limits) {
  const auto* matrix = plugin::weight_of<Matrix>(node, slot);
  return plugin::allows(limits, TENON_PRECISION_BF16) ? matrix : &matrix->in_f32();
}

const MatrixFormat& matrix_format(std::string_view encoding) {
  for (const auto table :
       {float_formats(), bf16_formats(), small_block_formats(), super_block_formats(),
        plain_block_formats(), grouped_integer_formats()}) {
    for (const MatrixFormat& format : table) {
      if (format.encoding == encoding) return format;
    }
  }
  plugin::refuse("no kernel for the encoding " + std::string(encoding));
}

}  // namespace tenon::cpu
