// The tables here state the convention that gives names such as Q4_K_M their meaning: which
// matrices, in which layers, get a finer encoding, and which encoding stands in for another.
// llama.cpp's quantizer defined it, and users expect a file of that name to have that makeup.

#include "loaders/convert/mix.hpp"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "core/support/text.hpp"

namespace tenon {
namespace {

using enum MatrixKind;
using enum Mix::Condition;
using Raise = Mix::Raise;
using LayerRange = Mix::LayerRange;

constexpr std::array all{LayerRange{}};
constexpr std::array first_two{LayerRange{.end = {.layers = 2}}};
constexpr std::array first_four{LayerRange{.end = {.layers = 4}}};
constexpr std::array first_sixteenth{LayerRange{.end = {.sixteenths = 1}}};
constexpr std::array first_eighth{LayerRange{.end = {.sixteenths = 2}}};

// The "_M" of Q4_K_M and Q5_K_M: the first and last eighths, and every third layer between.
constexpr std::array medium_layers{
    LayerRange{.end = {.sixteenths = 2}},
    LayerRange{.begin = {.sixteenths = 2, .layers = 2}, .end = {.sixteenths = 14}, .stride = 3},
    LayerRange{.begin = {.sixteenths = 14}},
};

constexpr auto q2_k = std::to_array<Raise>({{value, all, "q3_k"},
                                            {value, all, "q4_k", wide_gqa},
                                            {down, all, "q3_k"},
                                            {attention_output, all, "q3_k"},
                                            {attention_output, all, "q5_k", eight_experts}});
constexpr auto q3_k_s = std::to_array<Raise>({{attention_output, all, "q5_k", eight_experts}});
constexpr auto q3_k_m = std::to_array<Raise>({{value, all, "q4_k"},
                                              {value, first_two, "q5_k"},
                                              {down, all, "q4_k"},
                                              {down, first_sixteenth, "q5_k"},
                                              {attention_output, all, "q4_k"},
                                              {attention_output, all, "q5_k", eight_experts}});
constexpr auto q3_k_l = std::to_array<Raise>(
    {{value, all, "q5_k"}, {down, all, "q5_k"}, {attention_output, all, "q5_k"}});
constexpr auto q4_k_s = std::to_array<Raise>({{value, first_four, "q5_k"},
                                              {down, first_eighth, "q5_k"},
                                              {attention_output, all, "q5_k", eight_experts}});
constexpr auto medium = std::to_array<Raise>({{value, medium_layers, "q6_k"},
                                              {down, medium_layers, "q6_k"},
                                              {attention_output, all, "q5_k", eight_experts}});
constexpr auto iq4 = std::to_array<Raise>({{value, all, "q5_k", wide_gqa},
                                           {down, first_eighth, "q5_k", without_importance},
                                           {attention_output, all, "q5_k", eight_experts}});
constexpr auto q4_0 = std::to_array<Raise>({{down, first_eighth, "q4_1", with_importance}});
constexpr auto q5_0 = std::to_array<Raise>({{down, first_eighth, "q5_1", with_importance}});

constexpr auto mixes = std::to_array<Mix>({
    {"Q2_K", 10, "q2_k", q2_k},
    {"Q3_K_S", 11, "q3_k", q3_k_s},
    {"Q3_K_M", 12, "q3_k", q3_k_m},
    {"Q3_K_L", 13, "q3_k", q3_k_l},
    {"IQ4_XS", 30, "iq4_xs", iq4},
    {"IQ4_NL", 25, "iq4_nl", iq4},
    {"Q4_0", 2, "q4_0", q4_0},
    {"Q4_1", 3, "q4_1"},
    {"Q4_K_S", 14, "q4_k", q4_k_s},
    {"Q4_K_M", 15, "q4_k", medium},
    {"Q5_0", 8, "q5_0", q5_0},
    {"Q5_1", 9, "q5_1"},
    {"Q5_K_S", 16, "q5_k"},
    {"Q5_K_M", 17, "q5_k", medium},
    {"Q6_K", 18, "q6_k"},
    {"Q8_0", 7, "q8_0"},
    {"F16", 1, "f16"},
    {"BF16", 32, "bf16"},
    {"F32", 0, "f32"},
});

bool includes(const LayerRange& range, uint32_t layer, uint32_t layers) {
  const auto index_of = [&](Mix::Depth depth) {
    return uint64_t{layers} * depth.sixteenths / 16 + depth.layers;
  };
  const uint64_t begin = index_of(range.begin);
  return layer >= begin && layer < index_of(range.end) && (layer - begin) % range.stride == 0;
}

bool holds(Mix::Condition condition, const ModelConfig& config, bool has_importance) {
  switch (condition) {
    case none: break;
    case with_importance: return has_importance;
    case without_importance: return !has_importance;
    case wide_gqa: return config.heads >= 4 * config.heads_of(0).kv_heads;
    case eight_experts: return config.experts.count == 8;
  }
  return true;
}

}  // namespace

const Encoding& Mix::encoding_for(MatrixKind kind, uint32_t layer, const ModelConfig& config,
                                  bool has_importance) const {
  std::string_view chosen = encoding;
  if (find_encoding(encoding)->block_weights > 1 && encoding != "q8_0") {
    if (kind == head) chosen = "q6_k";
    const auto has_layer = [&](const LayerRange& range) {
      return includes(range, layer, config.layers);
    };
    for (const Raise& raise : raises) {
      if (raise.kind == kind && std::ranges::any_of(raise.layers, has_layer) &&
          holds(raise.condition, config, has_importance)) {
        chosen = raise.encoding;
      }
    }
    // Keys and values are a tiny share of a model with eight large experts, such as Mixtral.
    if ((kind == key || kind == value) && config.experts.count == 8) chosen = "q8_0";
  }
  return *find_encoding(chosen);
}

std::span<const Mix> known_mixes() { return mixes; }

const Mix* find_mix(std::string_view name) {
  const std::string wanted = upper_case(name);
  const auto* found = std::ranges::find_if(
      mixes, [&](const Mix& mix) { return mix.name == wanted || mix.name == wanted + "_M"; });
  return found != mixes.end() ? found : nullptr;
}

const Encoding& fitting_encoding(const Encoding& wanted, uint32_t columns) {
  if (columns % wanted.block_weights == 0) return *find_encoding(wanted.name);
  constexpr auto short_blocks =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"q2_k", "q4_0"},
                                                                    {"q3_k", "q4_0"},
                                                                    {"iq4_xs", "iq4_nl"},
                                                                    {"q4_k", "q5_0"},
                                                                    {"q5_k", "q5_1"},
                                                                    {"q6_k", "q8_0"}});
  for (const auto& [long_blocks, stand_in] : short_blocks) {
    if (wanted.name == long_blocks) return fitting_encoding(*find_encoding(stand_in), columns);
  }
  return *find_encoding("f16");
}

}  // namespace tenon
