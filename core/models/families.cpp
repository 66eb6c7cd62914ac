#include "core/models/families.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "core/graph/ports.hpp"
#include "core/models/model_builder.hpp"
#include "core/support/error.hpp"

namespace tenon {

// Each is defined in its family's file, and returns the logits.
Operand build_bert(ModelBuilder& m);
Operand build_gemma2(ModelBuilder& m);
Operand build_gemma3(ModelBuilder& m);
Operand build_gemma4(ModelBuilder& m);
Operand build_gpt2(ModelBuilder& m);
Operand build_gpt_oss(ModelBuilder& m);
Operand build_llama(ModelBuilder& m);
Operand build_olmoe(ModelBuilder& m);
Operand build_qwen2(ModelBuilder& m);
Operand build_qwen3(ModelBuilder& m);
Operand build_qwen3_5(ModelBuilder& m);

namespace {

struct Family {
  std::string_view name;
  Operand (*build)(ModelBuilder&);
};

constexpr auto families = std::to_array<Family>({
    {"bert", build_bert},
    {"gemma2", build_gemma2},
    {"gemma3", build_gemma3},
    {"gemma4", build_gemma4},
    {"gpt2", build_gpt2},
    {"gpt_oss", build_gpt_oss},
    {"llama", build_llama},
    {"olmoe", build_olmoe},
    {"phi3", build_llama},
    {"qwen2", build_qwen2},
    {"qwen2_moe", build_llama},
    {"qwen3", build_qwen3},
    {"qwen3_5", build_qwen3_5},
});

}  // namespace

std::span<const std::string_view> model_families() {
  static constexpr auto names = [] {
    std::array<std::string_view, families.size()> list;
    std::ranges::transform(families, list.begin(), &Family::name);
    return list;
  }();
  return names;
}

ModelGraph build_graph(const Checkpoint& checkpoint, const CacheOptions& cache) {
  const auto* family = std::ranges::find(families, checkpoint.config.family, &Family::name);
  if (family == families.end()) {
    fail(ErrorKind::unsupported, "{}: the architecture '{}' is not supported; these are: {}",
         checkpoint.source, checkpoint.config.family, fmt::join(model_families(), ", "));
  }
  ModelBuilder builder(checkpoint, cache);
  Operand logits;
  try {
    logits = family->build(builder);
  } catch (const Error& error) {
    // The graph takes a malformed node for its caller's mistake, but here the config caused it.
    if (error.kind() != ErrorKind::invalid_argument) throw;
    fail(ErrorKind::invalid_file, "{}: its sizes do not fit together: {}", checkpoint.source,
         error.what());
  }
  builder.tensors.expect_all_used();
  builder.graph.keep(logits.value);
  return {std::move(builder.graph), logits.value, builder.long_rope_masks()};
}

Program build_program(const Checkpoint& checkpoint, const CacheOptions& cache) {
  ModelGraph built = build_graph(checkpoint, cache);
  Program program(checkpoint.config.is_encoder ? "encoder" : "decoder", std::move(built.graph));
  program.add_output(checkpoint.config.embedding ? ports::hidden_states : ports::logits,
                     built.logits);
  if (const auto& masks = built.long_rope_masks) {
    program.name_input(ports::is_short_rope, masks->is_short.value);
    program.name_input(ports::is_long_rope, masks->is_long.value);
  }
  return program;
}

}  // namespace tenon
