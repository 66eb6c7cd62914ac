#include "core/conformance/fixture.hpp"
#include "core/conformance/synthetic_model.hpp"
#include "core/models/families.hpp"
#include "core/runtime/step.hpp"

namespace tenon::conformance {
namespace {

Scenario model(const ModelShape& shape, const char* kv_format, bool is_costly, Random& random) {
  Scenario s = is_costly ? Scenario({{13, 4}, {1, 1}})
                         : Scenario({{39, 5}, {page_tokens + 3, 2}, {1, 1}}, page_tokens);
  const Checkpoint checkpoint = make_checkpoint(shape, random);
  s.graph = build_program(checkpoint, {kv_format}).graph();
  s.draw_tokens(checkpoint.config.vocabulary, random);
  s.is_fused = true;
  return s;
}

}  // namespace

void add_fused_fixtures(FixtureRegistry& registry) {
  const auto put = [&](std::string_view name, const ModelShape& shape, const char* kv_format,
                       bool is_costly = false) {
    registry.put({"fused", shape.family, name}, model, shape, kv_format, is_costly).is_costly =
        is_costly;
  };
  const std::vector<std::string_view> mixed{"q6_k", "q4_k", "q4_k", "q8_0", "q5_k", "q5_0", "f16"};
  for (const std::string_view family : {"gpt2", "qwen3"}) {
    put("mixed", {family, mixed}, TENON_STATE_KV_F16);
    // An f32 cache keeps the limit tight for a plugin that computes in f32.
    for (const Encoding& encoding : known_encodings()) {
      put(encoding.name, {family, {encoding.name}}, TENON_STATE_KV_F32, true);
    }
  }
  put("mixed", {"qwen2", mixed}, TENON_STATE_KV_F32, true);
  put("ragged", {"llama", {"q8_0", "q5_0", "q4_0"}, 2, 80, 224}, TENON_STATE_KV_F16);
  put("ragged_floats", {"llama", {"f32", "bf16"}, 2, 48, 107}, TENON_STATE_KV_F32);
}

}  // namespace tenon::conformance
