// compressed-tensors. With P numbers to a 32-bit word, a module of K inputs and N outputs holds
//
//     weight             [N, K] in I8 or FP8; or else
//     weight_packed      [N, K / P] of unsigned codes, with weight_shape = (N, K)
//     weight_scale       a number for each block
//     weight_zero_point  likewise in I8, or [N / P, groups] of unsigned codes; unless symmetric
//     weight_g_idx       [K], each input's group; with actorder = "group"
//     weight_global_scale  one number that divides them all, in NVFP4

#include <algorithm>
#include <array>

#include "core/support/error.hpp"
#include "loaders/quantized/grouped_matrix.hpp"
#include "loaders/quantized/methods.hpp"

namespace tenon {
namespace {

/// How one of the `config_groups` quantizes weights.
struct Scheme {
  enum class Kind { packed_integers, integers, fp8, mxfp4, nvfp4 };

  Kind kind;
  uint32_t bits;
  ScaleBlock block;
  bool symmetric;
  bool act_order;
};

/// A group may name a format of its own.
Scheme::Kind read_kind(const ConfigReader& settings, const ConfigReader& group, bool is_float) {
  const ConfigReader& holder = group.has("format") ? group : settings;
  const std::string format = holder.required_text("format");
  if (format == "pack-quantized" && !is_float) return Scheme::Kind::packed_integers;
  if (format == "mxfp4-pack-quantized") return Scheme::Kind::mxfp4;
  if (format == "nvfp4-pack-quantized") return Scheme::Kind::nvfp4;
  if (format == "mxfp8-quantized") return Scheme::Kind::fp8;
  if (format == "int-quantized" || format == "float-quantized" || format == "naive-quantized") {
    return is_float ? Scheme::Kind::fp8 : Scheme::Kind::integers;
  }
  holder.refuse("format",
                "the supported formats are pack-quantized (integers), int-quantized, "
                "float-quantized, naive-quantized, mxfp8-quantized, mxfp4-pack-quantized and "
                "nvfp4-pack-quantized");
}

ScaleBlock read_block(const ConfigReader& weights) {
  const std::string strategy = weights.required_text("strategy");
  if (strategy == "tensor") return {};
  if (strategy == "channel") return {.rows = 1};
  if (strategy == "group" || strategy == "tensor_group")
    return {1, weights.required_integer("group_size", 1, INT32_MAX)};
  if (strategy != "block") {
    weights.refuse("strategy",
                   "the supported strategies are tensor, channel, group, tensor_group and block");
  }
  const auto sizes = weights.integers("block_structure", 2, 1, INT32_MAX);
  if (!sizes) weights.reject("block_structure", "a list of 2 integers");
  return {(*sizes)[0], (*sizes)[1]};
}

/// The other values of `actorder` matter only while quantizing.
bool has_act_order(const ConfigReader& weights) {
  return weights.equals("actorder", R"("group")") || weights.equals("actorder", R"("dynamic")") ||
         weights.equals("actorder", "true");
}

Scheme read_scheme(const ConfigReader& settings, const ConfigReader& group,
                   const ConfigReader& weights) {
  const std::string type = weights.text("type").value_or("int");
  if (type != "int" && type != "float")
    weights.refuse("type", "the supported types are int, float");
  const Scheme scheme{read_kind(settings, group, type == "float"),
                      weights.integer("num_bits", 1, 32).value_or(8), read_block(weights),
                      weights.flag("symmetric").value_or(true), has_act_order(weights)};
  if (scheme.bits != 8 && (scheme.bits != 4 || scheme.kind == Scheme::Kind::fp8)) {
    weights.refuse("num_bits", "the supported weights are int4, int8, FP8, MXFP4 and NVFP4");
  }
  if (type == "float" && !scheme.symmetric) {
    weights.refuse("symmetric", "there is no support for floats with a zero point");
  }
  return scheme;
}

/// Signed bytes as unsigned ones, by adding `offset`.
Plane shifted(Plane plane, uint8_t offset) {
  const size_t row_bytes = plane.row_bytes;
  return edited(std::move(plane), row_bytes, [offset](auto from, auto to) {
    std::ranges::transform(from, to.begin(), [offset](std::byte code) {
      return static_cast<std::byte>(std::to_integer<uint8_t>(code) + offset);
    });
  });
}

/// Each word holds the zero points of one group, for several rows.
Plane packed_zero_points(const StoredTensor& stored, uint32_t bits) {
  const size_t per_word = 32 / bits;
  const size_t groups = stored.shape[1];
  return {groups, [words = stored_plane(stored, stored.shape[0]), bits, per_word, groups](
                      size_t first_row, std::span<std::byte> out) {
            const size_t end = first_row + out.size() / groups;
            const size_t first = first_row / per_word;
            std::vector<uint32_t> slab((divide_up(end, per_word) - first) * groups);
            words.read(first, std::as_writable_bytes(std::span(slab)));
            std::byte* point = out.data();
            for (size_t row = first_row; row < end; ++row) {
              const size_t shift = row % per_word * bits;
              for (const uint32_t word :
                   std::span(slab).subspan((row / per_word - first) * groups, groups)) {
                *point++ = static_cast<std::byte>(word >> shift & ((1U << bits) - 1));
              }
            }
          }};
}

/// `bits` is the width of a stored code. Codes are signed numbers plus half their range.
Plane take_zero_points(const Scheme& scheme, Module& module, const GroupedMatrix& matrix,
                       uint32_t rows, uint32_t bits) {
  const auto middle = static_cast<uint8_t>(1U << (bits - 1));
  if (scheme.symmetric && module.find("weight_zero_point") == nullptr) {
    return constant_plane(matrix.groups(), middle);
  }
  const StoredTensor stored = module.take("weight_zero_point");
  if (stored.type == "I32" && scheme.block.rows == 1) {
    expect_shape(stored, {divide_up(rows, 32 / bits), matrix.groups()});
    return packed_zero_points(stored, bits);
  }
  expect_type(stored, {"I8"});
  return shifted(matrix.per_block(stored), middle);
}

void finish(const Scheme& scheme, GroupedMatrix matrix, Module& module) {
  const StoredTensor scales = module.take("weight_scale");
  matrix.set_scales(scales, matrix.per_block(scales));
  if (scheme.act_order || module.find("weight_g_idx") != nullptr) {
    matrix.order_by(module.take("weight_g_idx"));
  }
  std::move(matrix).put_into(module);
}

void convert_packed(const Scheme& scheme, Module& module) {
  const StoredTensor codes = module.take("weight_packed");
  expect_type(codes, {"I32"});
  const StoredTensor shape = module.take("weight_shape");
  const std::vector<int64_t> sizes = read_integers(shape, 2);
  const uint32_t rows = checked_size(sizes[0], shape);
  const uint32_t columns = checked_size(sizes[1], shape);
  expect_shape(codes, {rows, divide_up(columns, 32 / scheme.bits)});

  GroupedMatrix matrix(scheme.bits == 4 ? "int4" : "int8", rows, columns, scheme.block,
                       stored_plane(codes, rows));
  matrix.set_zero_points(take_zero_points(scheme, module, matrix, rows, scheme.bits));
  finish(scheme, std::move(matrix), module);
}

/// Codes of 4 bits also take a byte each here, and keep it.
void convert_bytes(const Scheme& scheme, Module& module) {
  const bool fp8 = scheme.kind == Scheme::Kind::fp8;
  const StoredTensor codes = module.take("weight");
  expect_type(codes, {fp8 ? "F8_E4M3" : "I8"});
  const auto [rows, columns] = matrix_shape(codes);
  const Plane plane = stored_plane(codes, rows);

  GroupedMatrix matrix(fp8 ? "fp8" : "int8", rows, columns, scheme.block,
                       fp8 ? plane : shifted(plane, 128));
  if (!fp8) matrix.set_zero_points(take_zero_points(scheme, module, matrix, rows, 8));
  finish(scheme, std::move(matrix), module);
}

void convert_mxfp4(Module& module) {
  const StoredTensor codes = module.take("weight_packed");
  const StoredTensor scales = module.take("weight_scale");
  const auto [rows, blocks] = matrix_shape(scales);
  expect_shape(codes, {rows, uint64_t{blocks} * 16});
  put_mxfp4(module, "weight", codes, scales);
}

void convert_nvfp4(Module& module) {
  const StoredTensor codes = module.take("weight_packed");
  const StoredTensor scales = module.take("weight_scale");
  put_nvfp4(module, codes, scales, module.take("weight_global_scale"), true);
}

void convert_by(const Scheme& scheme, Module& module) {
  switch (scheme.kind) {
    case Scheme::Kind::packed_integers: return convert_packed(scheme, module);
    case Scheme::Kind::integers:
    case Scheme::Kind::fp8: return convert_bytes(scheme, module);
    case Scheme::Kind::mxfp4: return convert_mxfp4(module);
    case Scheme::Kind::nvfp4: return convert_nvfp4(module);
  }
}

/// The groups' `targets` name classes and modules of a running model, which a file does not show.
/// But schemes that read a module differently also call for different types or shapes, so a
/// module's scheme is the one that fits it.
void convert_compressed_module(const std::vector<Scheme>& schemes, Module& module) {
  const StoredTensor* weight = module.find("weight");
  const bool has_codes = weight != nullptr ? weight->type == "I8" || weight->type.starts_with("F8_")
                                           : module.find("weight_packed") != nullptr;
  if (!has_codes) return;
  std::string faults;
  for (const Scheme& scheme : schemes) {
    try {
      Module attempt = module;
      convert_by(scheme, attempt);
      module = std::move(attempt);
      return;
    } catch (const Error& error) {
      if (schemes.size() == 1 || error.kind() != ErrorKind::invalid_file) throw;
      faults += fmt::format("\n  {}", error.what());
    }
  }
  fail_tensor(module.tensors.front(),
              "is of a module that none of the config_groups fits" + faults);
}

}  // namespace

Converter compressed_tensors_converter(const ConfigReader& settings) {
  constexpr auto unsupported = std::to_array<ConfigReader::Unsupported>(
      {{"transform_config", "{}", "transformed activations"}});
  settings.refuse_any(unsupported);
  const std::optional<ConfigReader> sparsity = settings.object("sparsity_config");
  if (sparsity && sparsity->text("format").value_or("dense") != "dense") {
    sparsity->refuse("format", "there is no support for sparse storage");
  }

  Converter converter;
  if (settings.has("kv_cache_scheme")) converter.unapplied.emplace_back("kv_cache_scheme");
  std::vector<Scheme> schemes;
  const std::optional<ConfigReader> groups = settings.object("config_groups");
  for (const std::string& name : groups ? groups->keys() : std::vector<std::string>{}) {
    const std::optional<ConfigReader> group = groups->object(name);
    if (!group) groups->reject(name, "an object");
    if (const auto weights = group->object("weights")) {
      schemes.push_back(read_scheme(settings, *group, *weights));
    }
    for (const char* key : {"input_activations", "output_activations"}) {
      if (group->has(key)) converter.unapplied.emplace_back(key);
    }
  }
  converter.convert = std::bind_front(convert_compressed_module, std::move(schemes));
  return converter;
}

}  // namespace tenon
