// Group-wise int4 and int8 (AWQ, GPTQ), on the int8 matmul kernel. A zero point becomes a minimum,
// so that int4 runs as Q4_1 does, with a scale and a zero point that several blocks share.

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "formats/code_panel.hpp"
#include "formats/group_layout.hpp"
#include "formats/integer_kernel.hpp"
#include "formats/tables.hpp"

namespace tenon::cpu {
namespace {

constexpr int block_columns = 32;

/// Every group is a multiple of `Unit` columns, or the last of its row.
template <int Bits, int Unit>
class GroupedIntegers {
  using Shape = IntegerShape<block_columns, Unit, (1 << Bits) - 1, Bits == 8 ? 128 : 0,
                             /*HasMinimums=*/true, /*HasMultiples=*/false>;
  using Codes = PackedCodes<Shape>;

 public:
  using Kernel = IntegerKernel<Shape>;

  explicit GroupedIntegers(const tenon_weight_desc& desc) : layout_(desc) {}

  static constexpr size_t stored_bytes() { return Layout::block_bytes; }
  size_t strip_bytes() const { return layout_.strip_bytes(); }

  void pack(SourceRows rows, uint32_t block, std::byte* strip) const {
    layout_.pack_headers(rows, block, strip);
    uint8_t codes[Kernel::strip_rows][block_columns];
    for (uint32_t row = 0; row < Kernel::strip_rows; ++row)
      read_codes(rows[row], block, codes[row]);
    auto* packed = reinterpret_cast<Codes*>(strip + layout_.codes_offset(block));
    for (int p = 0; p < panels; ++p) packed[p].pack(codes[p * lanes], block_columns);
  }

  void decode(const std::byte* strip, uint32_t block, uint32_t row, float* out) const {
    uint8_t codes[block_columns];
    codes_of(strip, block)[row / lanes].restore(row % lanes, codes);
    for (int part = 0; part < Shape::groups; ++part) {
      const float scale = layout_.scales(strip, block, part, row / lanes * lanes)[row % lanes];
      const int zero = layout_.zeros(strip, block, part)[row];
      for (int i = part * Unit; i < (part + 1) * Unit; ++i) {
        out[i] = scale * static_cast<float>(codes[i] - zero);
      }
    }
  }

  void unpack(const std::byte* strip, uint32_t block, typename Kernel::Unpacked& unpacked) const {
    const Codes* packed = codes_of(strip, block);
    for (int p = 0; p < panels; ++p) unpacked.codes[p].unpack(packed[p]);
    read_factors(strip, block, unpacked.factors);
  }

  template <int Rows>
  TENON_INLINE void accumulate(const std::byte* strip, uint32_t block,
                               const typename Kernel::Input* inputs, float* sums,
                               const PrefetchPlan& ahead) const {
    const Codes* packed = codes_of(strip, block);
    Factors<Shape> factors[panels];
    read_factors(strip, block, factors);
    Kernel::template multiply<Rows, Layout::block_bytes>(packed, factors, inputs, sums, ahead);
  }

 private:
  static constexpr int panels = Kernel::panels;
  using Layout = GroupLayout<Kernel, Shape::groups, panels * sizeof(Codes), true>;

  const Codes* codes_of(const std::byte* strip, uint32_t block) const {
    return reinterpret_cast<const Codes*>(strip + layout_.codes_offset(block));
  }

  TENON_INLINE void read_codes(const std::byte* row, uint32_t block, uint8_t* codes) const {
    constexpr int bytes = block_columns * Bits / 8;
    if constexpr (Bits == 8)
      return copy_padded<bytes>(row, layout_.source().code_bytes, block, codes);
    uint32_t stored[bytes / 4];
    copy_padded<bytes>(row, layout_.source().code_bytes, block, stored);
    for (int i = 0; i < block_columns / 8; ++i) {
      const uint64_t spread = plugin::spread_nibbles(stored[i]);
      std::memcpy(codes + 8 * i, &spread, sizeof spread);
    }
  }

  TENON_INLINE void read_factors(const std::byte* strip, uint32_t block,
                                 Factors<Shape>* factors) const {
    TENON_UNROLL for (int part = 0; part < Shape::groups; ++part) {
      const uint8_t* zeros = layout_.zeros(strip, block, part);
      TENON_UNROLL for (int p = 0; p < panels; ++p) {
        const Floats scales = layout_.scales(strip, block, part, p * lanes);
        const Ints zero = std::bit_cast<Ints>(isa::load_uint8(zeros + p * lanes)) - Shape::offset;
        factors[p].scales[part] = scales;
        factors[p].minimums[part] = scales * to_floats(zero);
      }
    }
  }

  Layout layout_;
};

bool splits_blocks(const tenon_weight_desc& desc) {
  return desc.group_columns % block_columns != 0 && desc.group_columns < desc.columns;
}

/// The kernel for groups of 16 is slower, so only those that split a block get it.
template <int Bits>
constexpr MatrixFormat describe_grouped(std::string_view encoding) {
  using Usual = PackedMatrix<GroupedIntegers<Bits, block_columns>>;
  using Fine = PackedMatrix<GroupedIntegers<Bits, block_columns / 2>>;
  return {encoding, TENON_PRECISION_INT8,
          [](const tenon_weight_desc& desc) {
            return splits_blocks(desc) ? Fine::measure(desc) : Usual::measure(desc);
          },
          [](const tenon_weight_desc& desc, const Options& options, WeightArena& arena) {
            return splits_blocks(desc) ? Fine::create(desc, options, arena)
                                       : Usual::create(desc, options, arena);
          }};
}

constexpr std::array formats{describe_grouped<4>(TENON_ENCODING_INT4),
                             describe_grouped<8>(TENON_ENCODING_INT8)};

}  // namespace

std::span<const MatrixFormat> grouped_integer_formats() { return formats; }

}  // namespace tenon::cpu
