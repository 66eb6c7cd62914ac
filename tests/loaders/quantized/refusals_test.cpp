#include <algorithm>

#include "loaders/quantized/convert_quantized.hpp"
#include "loaders/safetensors/safetensors.hpp"
#include "tests/loaders/safetensors/safetensors_bytes.hpp"
#include "tests/support/testing.hpp"

namespace tenon {
namespace {

using namespace testing;
using Entries = std::vector<SafetensorsEntry>;
using Fragments = std::initializer_list<std::string_view>;

constexpr const char* awq = R"("quant_method": "awq", "bits": 4, "group_size": 32)";
constexpr const char* gptq = R"("quant_method": "gptq", "bits": 4, "group_size": 32)";
constexpr const char* fp8 = R"("quant_method": "fp8", "weight_block_size": [4, 32])";
constexpr const char* mxfp4 = R"("quant_method": "mxfp4")";
constexpr const char* int4 = R"("num_bits": 4, "strategy": "group", "group_size": 32)";

/// Of two values for one key, the last counts.
std::string with(std::string_view members, std::string_view more) {
  return fmt::format("{}, {}", members, more);
}

std::string compressed(std::string_view weights, std::string_view format = "pack-quantized") {
  return fmt::format(R"("quant_method": "compressed-tensors", "format": "{}",
                        "config_groups": {{"group_0": {{"weights": {{{}}}}}}})",
                     format, weights);
}

/// A tensor of the module "m", each byte of which is `fill`.
SafetensorsEntry part(std::string_view name, const std::string& type,
                      const std::vector<size_t>& shape, char fill = 1) {
  size_t bytes = type.ends_with("32") ? 4 : type.ends_with("16") ? 2 : 1;
  std::string sizes;
  for (const size_t size : shape) {
    bytes *= size;
    sizes += fmt::format("{}{}", sizes.empty() ? "" : ", ", size);
  }
  return {fmt::format("m.{}", name), sizes, std::string(bytes, fill), type};
}

SafetensorsEntry integers(std::string_view name, const std::vector<int32_t>& values) {
  SafetensorsEntry entry = part(name, "I32", {values.size()});
  entry.data.assign(reinterpret_cast<const char*>(values.data()), entry.data.size());
  return entry;
}

Entries without(Entries entries, std::string_view name) {
  std::erase_if(entries, [&](const auto& entry) { return entry.name.substr(2) == name; });
  return entries;
}

Entries with(Entries entries, const SafetensorsEntry& entry) {
  entries = without(std::move(entries), entry.name.substr(2));
  entries.push_back(entry);
  return entries;
}

// Each is 8 x 64.
const Entries awq_module{part("qweight", "I32", {64, 1}), part("qzeros", "I32", {2, 1}),
                         part("scales", "F16", {2, 8})};
const Entries gptq_module{part("qweight", "I32", {8, 8}), awq_module[1], awq_module[2]};
const Entries fp8_module{part("weight", "F8_E4M3", {8, 64}),
                         part("weight_scale_inv", "F32", {2, 2})};
const Entries packed_module{part("weight_packed", "I32", {8, 8}), integers("weight_shape", {8, 64}),
                            part("weight_scale", "BF16", {8, 2})};
const Entries experts{part("down_proj_blocks", "U8", {2, 4, 2, 16}),
                      part("down_proj_scales", "U8", {2, 4, 2})};

class QuantizedTest : public ::testing::Test {
 protected:
  /// Converts the tensors, and reads those that were converted.
  std::vector<StoredTensor> load_with_config(std::string_view config, const Entries& entries) {
    folder.write("config.json", config);
    const auto file = folder.write("model.safetensors", safetensors_bytes(entries));
    const Log log([this](LogLevel, std::string_view message) { logged += message; });
    auto tensors = convert_quantized(read_safetensors_file(file), folder.path(), log);
    for (const StoredTensor& tensor : tensors) {
      if (!tensor.converted) continue;
      std::vector<std::byte> bytes(tensor.converted->bytes());
      tensor.converted->read(0, bytes);
    }
    return tensors;
  }

  std::vector<StoredTensor> load(std::string_view members, const Entries& entries) {
    return load_with_config(fmt::format(R"({{"quantization_config": {{{}}}}})", members), entries);
  }

  ::testing::AssertionResult refuses(std::string_view members, const Entries& entries,
                                     Fragments fragments) {
    return fails_with([&] { load(members, entries); }, fragments);
  }

  ::testing::AssertionResult refuses(std::string_view members, std::string_view fragment) {
    return refuses(members, {}, {"config.json", fragment});
  }

  TemporaryFolder folder;
  std::string logged;
};

TEST_F(QuantizedTest, EachModuleBecomesOneMatrix) {
  for (const auto& [members, entries] : {std::pair{std::string(awq), awq_module},
                                         {gptq, gptq_module},
                                         {fp8, fp8_module},
                                         {compressed(int4), packed_module}}) {
    const auto tensors = load(members, entries);
    ASSERT_EQ(tensors.size(), 1) << members;
    EXPECT_EQ(tensors[0].name, "m.weight");
    EXPECT_EQ(tensors[0].shape, (std::vector<uint64_t>{8, 64}));
  }
  const auto stack = load(mxfp4, experts);
  EXPECT_EQ(stack.at(0).name, "m.down_proj");
  EXPECT_EQ(stack.at(0).shape, (std::vector<uint64_t>{2, 4, 64}));
  EXPECT_EQ(logged, "");
}

TEST_F(QuantizedTest, SettingsAreFoundWhereWrappersAndOlderWritersPutThem) {
  const auto nested = fmt::format(R"({{"text_config": {{"quantization_config": {{{}}}}}}})", awq);
  EXPECT_TRUE(load_with_config(nested, awq_module).at(0).converted);
  const auto old = fmt::format(R"({{"compression_config": {{{}}}}})", compressed(int4));
  EXPECT_TRUE(load_with_config(old, packed_module).at(0).converted);
}

TEST_F(QuantizedTest, WhatIsLackingIsRefusedByName) {
  EXPECT_TRUE(refuses(R"("quant_method": "bitsandbytes")", R"("bitsandbytes"; the supported)"));
  EXPECT_TRUE(refuses(R"("load_in_4bit": true)", "bitsandbytes"));
  EXPECT_TRUE(refuses(R"("bits": 4)", "quant_method is missing"));
  EXPECT_TRUE(refuses(R"("quant_algo": "W4A8_AWQ")", "supported algorithms of ModelOpt"));
  EXPECT_TRUE(
      fails_with([&] { load_with_config(R"({"quantization": {"bits": 4}})", {}); }, {"MLX"}));

  EXPECT_TRUE(refuses(with(gptq, R"("bits": 3)"), "bits is 3"));
  EXPECT_TRUE(refuses(with(gptq, R"("group_size": 0)"), "group_size is 0"));
  EXPECT_TRUE(refuses(with(gptq, R"("checkpoint_format": "marlin")"), "marlin"));
  EXPECT_TRUE(refuses(with(gptq, R"("is_marlin_format": true)"), "Marlin"));
  EXPECT_TRUE(refuses(with(gptq, R"("pack_dtype": "int16")"), "int16"));
  EXPECT_TRUE(refuses(with(gptq, R"("rotation": "hadamard")"), "hadamard"));
  EXPECT_TRUE(refuses(with(awq, R"("version": "gemv")"), "gemv"));
  EXPECT_TRUE(refuses(with(awq, R"("backend": "llm-awq")"), "llm-awq"));
  EXPECT_TRUE(refuses(with(fp8, R"("fmt": "e5m2")"), "e5m2"));
  EXPECT_TRUE(refuses(with(fp8, R"("weight_scale_semantics": "inverse")"), "scales divide"));
  EXPECT_TRUE(refuses(with(fp8, R"("weight_block_size": [128])"), "a list of 2 integers"));

  EXPECT_TRUE(refuses(compressed(int4, "marlin-24"), "marlin-24"));
  EXPECT_TRUE(refuses(compressed(int4, "marlin-24"), "marlin-24"));
  EXPECT_TRUE(refuses(compressed(int4, "dense"), "dense"));
  EXPECT_TRUE(refuses(compressed(with(int4, R"("num_bits": 6)")), "num_bits is 6"));
  EXPECT_TRUE(refuses(compressed(R"("strategy": "attn_head")"), "attn_head"));
  EXPECT_TRUE(refuses(compressed(R"("strategy": "block")"), "block_structure is missing"));
  EXPECT_TRUE(refuses(
      compressed(R"("strategy": "tensor", "type": "float", "symmetric": false)", "float-quantized"),
      "zero point"));
  EXPECT_TRUE(refuses(with(compressed(int4), R"("sparsity_config": {"format": "sparse-bitmask"})"),
                      "sparse-bitmask"));
  EXPECT_TRUE(refuses(with(compressed(int4), R"("transform_config": {"config_groups": {}})"),
                      "transform_config"));
}

TEST_F(QuantizedTest, TheConfigDecidesAndNotTheTensors) {
  EXPECT_TRUE(refuses(awq, packed_module, {"m.weight_packed", "does not fit the method awq"}));
  EXPECT_TRUE(refuses(compressed(int4), awq_module, {"m.qweight", "compressed-tensors"}));
  EXPECT_TRUE(refuses(awq, gptq_module, {"m.qweight", "must have the shape"}));
  EXPECT_TRUE(refuses(gptq, awq_module, {"m.qweight", "must have the shape"}));
  EXPECT_TRUE(refuses(with(gptq, R"("bits": 8)"), gptq_module, {"m.qzeros", "[2, 2]"}));
  EXPECT_TRUE(refuses(with(awq, R"("group_size": 16)"), awq_module, {"m.scales", "[4, 8]"}));
  EXPECT_TRUE(fails_with([&] { load_with_config("{}", gptq_module); },
                         {"m.qweight", "no quantization_config"}));
}

TEST_F(QuantizedTest, EachMissingPartIsNamed) {
  for (const auto& [members, entries] : {std::pair{std::string(gptq), gptq_module},
                                         {fp8, fp8_module},
                                         {mxfp4, experts},
                                         {compressed(int4), packed_module}}) {
    for (const SafetensorsEntry& entry : std::span(entries).subspan(1)) {
      EXPECT_TRUE(refuses(members, without(entries, entry.name.substr(2)),
                          {"model.safetensors", entry.name + ", but there is none"}));
    }
  }
  EXPECT_TRUE(refuses(with(gptq, R"("desc_act": true)"), gptq_module, {"m.g_idx"}));
  EXPECT_TRUE(refuses(compressed(with(int4, R"("symmetric": false)")), packed_module,
                      {"m.weight_zero_point"}));
  EXPECT_TRUE(
      refuses(compressed(with(int4, R"("actorder": "group")")), packed_module, {"m.weight_g_idx"}));
}

TEST_F(QuantizedTest, NoPartMayHaveAnotherShapeOrType) {
  for (const auto& [members, entries] : {std::pair{std::string(awq), awq_module},
                                         {gptq, gptq_module},
                                         {with(gptq, R"("dynamic": {"x": {}})"), gptq_module},
                                         {fp8, fp8_module},
                                         {mxfp4, experts},
                                         {compressed(int4), packed_module}}) {
    for (const SafetensorsEntry& entry : entries) {
      const std::string name = entry.name.substr(2);
      for (const auto& shape : {std::vector<size_t>{}, {0}, {0, 8}, {8, 0}, {3, 5}, {2, 0, 2}}) {
        EXPECT_TRUE(refuses(members, with(entries, part(name, entry.type, shape)), {"tensor m."}))
            << members << ": " << name;
      }
      SafetensorsEntry retyped = entry;
      retyped.type = "F8_E3M4";
      EXPECT_TRUE(refuses(members, with(entries, retyped), {entry.name, "must be of type"}));
    }
  }
  EXPECT_TRUE(refuses(awq, with(awq_module, part("weight", "F16", {8, 64})), {"also stored"}));
  EXPECT_TRUE(refuses(compressed(int4), with(packed_module, integers("weight_shape", {8, -64})),
                      {"m.weight_shape", "out of range"}));
}

TEST_F(QuantizedTest, GroupsThatNoEncodingHasAreRefused) {
  const Entries narrow{part("qweight", "I32", {16, 1}), part("qzeros", "I32", {2, 1}),
                       part("scales", "F16", {2, 8})};
  EXPECT_TRUE(refuses(with(awq, R"("group_size": 8)"), narrow,
                      {"model.safetensors", "m.weight", "groups of 8"}));
}

TEST_F(QuantizedTest, ColumnsMustFillTheirGroups) {
  std::vector<int32_t> groups(64);
  std::fill_n(groups.begin(), 32, 1);
  const auto ordered = load(gptq, with(gptq_module, integers("g_idx", groups)));
  EXPECT_EQ(ordered.at(0).converted->grouping.order->at(0), 32);
  for (const int32_t wrong : {-1, 0, 2}) {
    groups[0] = wrong;
    EXPECT_TRUE(refuses(gptq, with(gptq_module, integers("g_idx", groups)), {"groups of 32"}));
  }
}

TEST_F(QuantizedTest, ScalesMustBeFinite) {
  const Fragments message{"model.safetensors", "scale", "not finite"};
  EXPECT_TRUE(refuses(awq, with(awq_module, part("scales", "F16", {2, 8}, 0x7C)), message));
  EXPECT_TRUE(refuses(fp8, with(fp8_module, part("weight_scale_inv", "F32", {2, 2}, -1)), message));
  EXPECT_TRUE(refuses(fp8, with(fp8_module, part("weight_scale_inv", "U8", {2, 2}, -1)), message));
  EXPECT_TRUE(
      refuses(mxfp4, with(experts, part("down_proj_scales", "U8", {2, 4, 2}, -1)), message));
}

TEST_F(QuantizedTest, AModuleThatNoGroupFitsGetsEveryReason) {
  const std::string two = with(compressed(int4), R"("config_groups": {
      "a": {"weights": {"num_bits": 8, "strategy": "channel"}},
      "b": {"weights": {"num_bits": 4, "strategy": "channel"}}})");
  EXPECT_TRUE(refuses(two, packed_module, {"none of the config_groups", "[8, 16]", "[8, 1]"}));
}

TEST_F(QuantizedTest, OnlyABlankBiasOfGptqIsDropped) {
  EXPECT_EQ(load(gptq, with(gptq_module, part("bias", "F16", {8}, 0))).size(), 1);
  EXPECT_EQ(load(gptq, with(gptq_module, part("bias", "F16", {8}, 1))).size(), 2);
}

TEST_F(QuantizedTest, WhatIsNotAppliedIsLogged) {
  const auto tensors =
      load(with(fp8, R"("activation_scheme": "static")"),
           with(with(fp8_module, part("input_scale", "F32", {})), part("k_scale", "F32", {})));
  EXPECT_EQ(tensors.size(), 1);
  EXPECT_NE(logged.find("(activation_scheme, input_scale, k_scale)"), std::string::npos) << logged;
}

}  // namespace
}  // namespace tenon
