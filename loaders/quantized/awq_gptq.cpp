// AWQ and GPTQ. With P numbers to a 32-bit word, a module of K inputs and N outputs holds
//
//     qweight  [K, N / P] in AWQ, [K / P, N] in GPTQ
//     qzeros   [groups, N / P]
//     scales   [groups, N]
//     g_idx    [K], each input's group; GPTQ only, and optional

#include <algorithm>
#include <array>
#include <bit>

#include <fmt/format.h>

#include "core/support/text.hpp"
#include "loaders/quantized/grouped_matrix.hpp"
#include "loaders/quantized/methods.hpp"

namespace tenon {
namespace {

constexpr std::array<uint8_t, 8> awq_nibble_order{0, 2, 4, 6, 1, 3, 5, 7};
constexpr std::array<uint8_t, 4> awq_byte_order{0, 2, 1, 3};

constexpr auto unsupported_awq_gptq = std::to_array<ConfigReader::Unsupported>({
    {"is_marlin_format", "false", "weights in Marlin's layout"},
    {"pack_dtype", R"("int32")", "words of another size than 32 bits"},
    {"rotation", "null", "rotated activations"},
    {"adapter", "null", "an adapter that is part of the quantization"},
});

struct Format {
  enum class Kind { awq, gptq_v1, gptq_v2 };

  Kind kind;
  uint32_t bits;
  uint32_t group;               ///< 0 for the whole row.
  bool varies_by_module;        ///< Then each module's shapes tell its own bits and group.
  bool act_order = false;       ///< Then g_idx is not optional.
  bool bytes_in_order = false;  ///< AWQ of 8 bits.
};

Format read_format(const ConfigReader& settings, Format::Kind kind) {
  settings.refuse_any(unsupported_awq_gptq);
  const uint32_t bits = settings.required_integer("bits", 1, 32);
  if (bits != 4 && bits != 8) settings.refuse("bits", "the supported widths are 4 and 8 bits");
  const uint32_t group = settings.equals("group_size", "-1")
                             ? 0
                             : settings.required_integer("group_size", 1, INT32_MAX);
  return {kind, bits, group, settings.has("dynamic") && !settings.equals("dynamic", "{}")};
}

/// The layout's name, in lower case, from the first of `keys` that is there.
std::string choose_layout(const ConfigReader& settings, std::initializer_list<const char*> keys,
                          std::initializer_list<std::string_view> layouts) {
  for (const char* key : keys) {
    if (!settings.has(key)) continue;
    std::string name = lower_case(settings.required_text(key));
    if (std::ranges::find(layouts, name) != layouts.end()) return name;
    settings.refuse(key, fmt::format("the supported layouts are {}", fmt::join(layouts, ", ")));
  }
  return std::string(*layouts.begin());
}

bool written_by_gptqmodel(const ConfigReader& settings) {
  const std::optional<ConfigReader> meta = settings.object("meta");
  if (!meta || !meta->has("quantizer")) return false;
  const std::vector<std::string> writers = meta->is_list("quantizer")
                                               ? *meta->texts("quantizer")
                                               : std::vector{*meta->text("quantizer")};
  return std::ranges::any_of(writers, [](auto& name) { return name.starts_with("gptqmodel:"); });
}

uint32_t bits_by_shape(const StoredTensor& zeros, uint32_t outputs) {
  const uint64_t bits = uint64_t{matrix_shape(zeros).second} * 32 / outputs;
  if (bits == 4 || bits == 8) return bits;
  fail_tensor(zeros,
              fmt::format("has {} bits for each output, but only 4 and 8 are supported", bits));
}

/// The last group may be short, so several sizes may give that many groups. Quantizers choose among
/// powers of two.
uint32_t group_by_shape(uint32_t inputs, uint32_t groups) {
  const auto least = static_cast<uint32_t>(divide_up(inputs, groups));
  return divide_up(inputs, std::bit_ceil(least)) == groups ? std::bit_ceil(least) : least;
}

WordLayout layout_along_outputs(const Format& format) {
  if (format.kind == Format::Kind::awq) {
    if (format.bits == 4) return {4, awq_nibble_order};
    return format.bytes_in_order ? WordLayout{8} : WordLayout{8, awq_byte_order};
  }
  // Version 1 stores each zero point less one. GPTQModel subtracts from whole words, so a zero
  // point of 0 borrows from the next, and only adding to whole words undoes that.
  const uint32_t one_in_each_field = UINT32_MAX / ((1U << format.bits) - 1);
  return {format.bits, {}, format.kind == Format::Kind::gptq_v1 ? one_in_each_field : 0};
}

Plane one_byte_each(Plane packed, uint32_t bits, uint32_t count) {
  if (bits == 8) return trimmed(std::move(packed), count);
  return edited(std::move(packed), count, [](auto from, auto to) {
    for (size_t i = 0; i < to.size(); ++i) to[i] = packed_number<4>(from.data(), i);
  });
}

/// AutoGPTQ has saved a bias of zeros with every module, even in models that have no biases.
void drop_blank_bias(Module& module) {
  const StoredTensor* bias = module.find("bias");
  if (bias == nullptr) return;
  std::vector<std::byte> bytes(bias->bytes);
  bias->file->read(bias->offset, bytes);
  if (std::ranges::count(bytes, std::byte{0}) == std::ssize(bytes)) module.take("bias");
}

void convert_packed_module(Format format, Module& module) {
  if (module.find("qweight") == nullptr) return;
  const bool awq = format.kind == Format::Kind::awq;
  const StoredTensor codes = module.take("qweight");
  const StoredTensor zeros = module.take("qzeros");
  const StoredTensor scales = module.take("scales");
  expect_type(codes, {"I32"});
  expect_type(zeros, {"I32"});
  expect_type(scales, {"F32", "F16", "BF16"});

  const auto [groups, outputs] = matrix_shape(scales);
  if (format.varies_by_module) format.bits = bits_by_shape(zeros, outputs);
  const uint32_t per_word = 32 / format.bits;
  const uint64_t stored_rows = matrix_shape(codes).first;
  const uint32_t inputs = checked_size(awq ? stored_rows : stored_rows * per_word, codes);
  if (format.varies_by_module) format.group = group_by_shape(inputs, groups);
  if (outputs % per_word != 0) fail_tensor(scales, "has outputs that do not fill whole words");
  expect_shape(zeros, {groups, outputs / per_word});
  expect_shape(codes, {stored_rows, awq ? outputs / per_word : outputs});

  const WordLayout layout = layout_along_outputs(format);
  GroupedMatrix matrix(format.bits == 4 ? "int4" : "int8", outputs, inputs, {1, format.group},
                       transposed_plane(codes, awq ? layout : WordLayout{}));
  expect_shape(scales, {matrix.groups(), outputs});
  matrix.set_scales(scales, transposed_plane(scales, {scales.type == "F32" ? 32U : 16U}));
  matrix.set_zero_points(one_byte_each(transposed_plane(zeros, layout), format.bits, groups));
  if (!awq) {
    if (format.act_order || module.find("g_idx") != nullptr) matrix.order_by(module.take("g_idx"));
    drop_blank_bias(module);
  }
  std::move(matrix).put_into(module);
}

Converter converter_for(const Format& format, const ConfigReader& settings) {
  Converter converter{std::bind_front(convert_packed_module, format)};
  if (settings.has("activation")) converter.unapplied.emplace_back("activation");
  return converter;
}

}  // namespace

Converter awq_converter(const ConfigReader& settings) {
  choose_layout(settings, {"version", "checkpoint_format", "format"}, {"gemm"});
  if (settings.equals("backend", R"("llm-awq")")) {
    settings.refuse("backend", "there is no support for its layout, only for AutoAWQ's gemm");
  }
  Format format = read_format(settings, Format::Kind::awq);
  // AutoAWQ has no 8 bits, and those who added them disagree: vLLM interleaves the bytes too.
  format.bytes_in_order = written_by_gptqmodel(settings);
  return converter_for(format, settings);
}

Converter gptq_converter(const ConfigReader& settings) {
  const bool v2 =
      choose_layout(settings, {"checkpoint_format", "format"}, {"gptq", "gptq_v2"}) == "gptq_v2";
  Format format = read_format(settings, v2 ? Format::Kind::gptq_v2 : Format::Kind::gptq_v1);
  format.act_order = settings.flag("desc_act").value_or(false) && format.group != 0;
  return converter_for(format, settings);
}

}  // namespace tenon
