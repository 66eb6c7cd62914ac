// A vision encoder as GGUF: the reverse of loaders/vision/gguf_encoder.cpp.

#include "loaders/convert/mmproj_content.hpp"

#include <cmath>
#include <type_traits>

#include "core/graph/float_rows.hpp"
#include "core/models/vision/vision_family.hpp"
#include "core/support/error.hpp"
#include "core/support/text.hpp"
#include "loaders/model/load_checkpoint.hpp"
#include "loaders/tokenizer/text_assets.hpp"
#include "loaders/vision/encoder_names.hpp"
#include "loaders/vision/load_encoder.hpp"

namespace tenon {
namespace {

class MmprojWriter final : public ConfigSink {
 public:
  explicit MmprojWriter(const Checkpoint& encoder)
      : encoder_(encoder),
        family_(vision_family_of(encoder.config)),
        naming_(gguf_encoder_naming(encoder.config)),
        content_{encoder.config} {}

  GgufContent write(const Checkpoint& decoder) && {
    add_settings();
    for (const auto& [key, tensor] : encoder_.tensors) add_weight(key, tensor);
    if (!family_.gguf.break_token.empty()) add_break_token(decoder);
    return std::move(content_);
  }

  void set(std::string_view key, const Value& value) override {
    std::visit(
        [&](const auto& held) { content_.fields.set(fmt::format("clip.vision.{}", key), held); },
        value);
  }

  [[noreturn]] void refuse(std::string_view what) const override {
    fail(ErrorKind::unsupported, "{}: an mmproj file cannot express {}", encoder_.source, what);
  }

 private:
  void add_settings() {
    ModelConfig& config = content_.config;
    const VisionConfig& vision = vision_of(config);
    GgufFields& fields = content_.fields;
    fields.set_text("general.architecture", "clip");
    fields.set_text("general.type", "mmproj");
    fields.set_text("clip.projector_type", family_.gguf.projector_type);
    fields.set("clip.has_vision_encoder", true);
    const bool is_silu = config.activation == ModelConfig::Activation::silu;
    if (!is_silu && config.activation != family_.gguf.gelu) refuse("its encoder's activation");
    fields.set(is_silu ? "clip.use_silu" : "clip.use_gelu", true);
    const auto& [mean, deviation] = vision.normalization;
    fields.set("clip.vision.image_mean", std::vector(mean.begin(), mean.end()));
    fields.set("clip.vision.image_std", std::vector(deviation.begin(), deviation.end()));
    set("projection_dim", vision.output);
    set("rope.freq_base", static_cast<float>(config.rope.theta));
    for (const ConfigField& field : family_.fields) {
      const auto add = [&]<class T>(const T* member) {
        if constexpr (!std::is_enum_v<T>) set(field.gguf.name, *member);
      };
      if (!field.gguf.name.empty()) std::visit(add, field.member.in(config));
    }
    if (family_.gguf.write != nullptr) family_.gguf.write(config, *this);
  }

  void add_weight(const std::string& key, Tensor tensor) {
    // llama.cpp takes a bound that is absent for an infinite one.
    if (tensor.bytes() == sizeof(float) && std::isinf(float_rows(tensor, 0, 1).front())) return;
    if (form_of(key, naming_) == TensorForm::transposed) tensor = transposed(tensor);
    tensor.name = stored_name_of(key, naming_).value();
    content_.weights.push_back({tensor, shape_of(key, tensor)});
  }

  std::vector<uint64_t> shape_of(std::string_view key, const Tensor& tensor) const {
    const uint32_t side = vision_of(encoder_.config).patch;
    if (key.ends_with("patch_embedding.weight") && encoder_.config.layers > 0) {
      return {tensor.rows, Image::channels, side, side};
    }
    if (key == "position_embedding.weight" && family_.positions == Positions::axes) {
      return {2, tensor.rows / 2, tensor.columns};
    }
    if (tensor.rows == 1) return {tensor.columns};
    return {tensor.rows, tensor.columns};
  }

  static Tensor transposed(const Tensor& matrix) {
    const std::vector<float> values = float_rows(matrix, 0, matrix.rows);
    std::vector<float> turned(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      turned[i % matrix.columns * matrix.rows + i / matrix.columns] = values[i];
    }
    const auto bytes = std::as_bytes(std::span(turned));
    return tensor_from_bytes(matrix.name, f32_encoding(), matrix.rows,
                             {bytes.begin(), bytes.end()});
  }

  void add_break_token(const Checkpoint& decoder) {
    const std::vector<TokenId> ids =
        load_text_assets(decoder.source, {}).tokenizer->encode(family_.gguf.break_token, false);
    const Tensor& table = decoder.tensors.at("token_embedding.weight");
    if (ids.size() != 1 || std::cmp_greater_equal(ids[0], table.rows)) {
      refuse(fmt::format("a model without the token {}", family_.gguf.break_token));
    }
    content_.weights.push_back(
        {tensor_from_floats("v.token_embd.img_break", float_rows(table, ids[0], 1)),
         {table.columns}});
  }

  const Checkpoint& encoder_;
  const VisionFamily& family_;
  NamingScheme naming_;
  GgufContent content_;
};

}  // namespace

std::optional<GgufContent> read_as_mmproj(const std::filesystem::path& folder, const Log& log) try {
  if (!is_folder(folder) || find_encoder(folder).empty()) return std::nullopt;
  Checkpoint decoder = load_checkpoint(folder, {});
  const Checkpoint encoder = load_encoder(folder, decoder.config);
  attach_encoder(encoder, decoder.config);
  return MmprojWriter(encoder).write(decoder);
} catch (const Error& error) {
  log.warn("no mmproj file is written, so the result will take no images: {}", error.what());
  return std::nullopt;
}

std::vector<GgufTensorEntry> choose_mmproj_types(const GgufContent& content, const Mix& mix) {
  const Encoding& usual = *find_encoding(mix.encoding);
  const Encoding& blocks = *find_encoding("q8_0");
  const NamingScheme naming = gguf_encoder_naming(content.config);
  std::vector<GgufTensorEntry> entries;
  for (const auto& [tensor, shape] : content.weights) {
    const std::string role = role_of(tensor.name, naming).value_or("");
    const bool is_matmul = shape.size() == 2 && !contains(role, "position") &&
                           form_of(role, naming) != TensorForm::transposed;
    const Encoding* encoding = !is_matmul                                   ? &f32_encoding()
                               : usual.block_weights == 1                   ? &usual
                               : tensor.columns % blocks.block_weights == 0 ? &blocks
                                                                            : find_encoding("f16");
    entries.push_back({tensor.name, shape, encoding});
  }
  return entries;
}

}  // namespace tenon
