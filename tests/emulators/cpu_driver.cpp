// Exercises a CPU plugin with no more of the host than the core, which can be cross-compiled.
//
//   cpu_driver PLUGIN logits          prints a digest of each tiny model's logits
//   cpu_driver PLUGIN scenarios [OP]  prints a digest of each scenario of the kit, but whole models
//   cpu_driver PLUGIN kit [CASE...]   runs the conformance kit, and prints each case's outcome

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>
#include <string_view>
#include <vector>

#include <fmt/core.h>

#include "core/conformance/fixture.hpp"
#include "core/conformance/harness.hpp"
#include "core/conformance/kit.hpp"
#include "core/conformance/weights.hpp"
#include "core/support/error.hpp"
#include "tests/support/test_backends.hpp"
#include "tests/support/tiny_checkpoint.hpp"

namespace tenon {
namespace {

/// Any one number that differs changes it, except that all NaNs are alike.
struct Digest {
  void add(std::span<const float> numbers) {
    for (const float x : numbers) {
      state = std::rotl(state ^ (std::isnan(x) ? UINT32_MAX : std::bit_cast<uint32_t>(x)), 23);
      state *= 0x9e3779b97f4a7c15;
    }
  }

  uint64_t state = 1;
};

struct TinyModel {
  std::string_view name;
  Checkpoint (*make)(std::string_view encoding);
  ModelOptions options;
  uint32_t prompt;  ///< The rows of the first step.
};

/// The first prompt crosses a batch of a product and a block of attention.
const std::array tiny_models{
    TinyModel{"dense", testing::tiny_checkpoint, {.kv_type = KvType::f16}, 260},
    TinyModel{"experts", testing::tiny_moe_checkpoint, {.kv_type = KvType::q8}, 37},
    TinyModel{"hybrid", testing::tiny_hybrid_checkpoint, {.kv_type = KvType::q4}, 37},
    TinyModel{"mapped",
              testing::tiny_hybrid_checkpoint,
              {.kv_type = KvType::f32, .weights = WeightMode::mapped},
              37},
};

/// Gives the matrices the ABI's encodings in turn, so that a few models have them all.
class Encoder {
 public:
  void encode(Checkpoint& checkpoint, WeightMode mode) {
    for (auto& [key, tensor] : checkpoint.tensors) {
      if (tensor.rows == 1) continue;
      const Encoding* encoding = next();
      while (mode == WeightMode::mapped && encoding->is_grouped()) encoding = next();
      tensor =
          make_weight(*encoding, tensor.rows, tensor.columns, conformance::Fill::product, random_)
              .tensor;
    }
  }

  bool has_used_all() const { return turn_ >= known_encodings().size(); }

 private:
  const Encoding* next() { return &known_encodings()[turn_++ % known_encodings().size()]; }

  conformance::Random random_{1, "tiny models"};
  size_t turn_ = 0;
};

/// Of a prompt, and then of steps as high as each kind of tile.
uint64_t digest_of_logits(Model& model, uint32_t prompt) {
  const std::array steps{prompt, 1U, 2U, 3U, 4U, 5U, 6U};
  const std::vector<TokenId> tokens =
      testing::random_tokens(std::reduce(steps.begin(), steps.end()), 1);
  std::vector<uint32_t> pages(pages_for(tokens.size()));
  std::iota(pages.begin(), pages.end(), 0);

  Digest digest;
  uint32_t first = 0;
  for (const uint32_t rows : steps) {
    const Chunk chunk{std::span(tokens).subspan(first, rows), first, in_all_groups(pages), rows, 1};
    const std::span<const float> logits = model.forward({&chunk, 1});
    if (!std::ranges::all_of(logits, [](float x) { return std::isfinite(x); })) {
      fail(ErrorKind::backend, "a logit is not finite");
    }
    digest.add(logits);
    first += rows;
  }
  return digest.state;
}

void print_logits(std::string_view plugin) {
  Encoder encoder;
  for (const auto& [name, make, options, prompt] : tiny_models) {
    Checkpoint checkpoint = make("q4_0");
    encoder.encode(checkpoint, options.weights);
    checkpoint.adapters = {testing::random_adapter(checkpoint, "adapter", prompt)};
    Model model(checkpoint, options, testing::only_on(testing::load_backend(plugin)));
    fmt::print("{} {:016x}\n", name, digest_of_logits(model, prompt));
  }
  if (!encoder.has_used_all()) fail(ErrorKind::internal, "some encoding is in no model");
}

/// A tenth of the kit's work, since each scenario runs once and the reference not at all.
void print_scenarios(std::string_view plugin, std::string_view op) {
  using namespace conformance;
  FixtureRegistry registry;
  for (const auto add :
       {add_matrix_fixtures, add_rowwise_fixtures, add_attention_fixtures, add_adapter_fixtures,
        add_expert_fixtures, add_recurrence_fixtures, add_hybrid_fixtures}) {
    add(registry);
  }
  const DeviceRef device{testing::load_backend(plugin)};
  for (const Fixture& fixture : registry.fixtures) {
    if (!fixture.name.starts_with(op)) continue;
    Random random(default_kit_seed, fixture.name);
    const Scenario scenario = fixture.make(random);
    const Schedule schedule = with_last_row_apart(scenario);
    Harness harness(scenario.graph, limits_for(scenario, schedule), device);
    harness.load(scenario.graph.weights());
    Digest digest;
    for (const auto& [id, matrix] : harness.run(scenario, schedule)) digest.add(matrix.values);
    fmt::print("{} {:016x}\n", fixture.name, digest.state);
  }
}

void print_cases(std::string_view plugin, const char* filter) {
  constexpr std::array outcomes{"passed", "failed", "refused"};
  const KitReport report = run_conformance_kit(
      testing::plugin_table(plugin), testing::plugin_table("reference"), {.filter = filter});
  for (const CaseResult& result : report.cases) {
    fmt::print("{} {} {}\n", outcomes.at(static_cast<size_t>(result.outcome)), result.name,
               result.detail);
  }
}

void run(std::span<char*> arguments) {
  const std::string_view job = arguments.size() < 2 ? "" : arguments[1];
  if (job == "logits") return print_logits(arguments[0]);
  if (job == "scenarios")
    return print_scenarios(arguments[0], arguments.size() > 2 ? arguments[2] : "");
  if (job != "kit")
    fail(ErrorKind::invalid_argument, "usage: PLUGIN logits | scenarios [OP] | kit [CASE...]");
  if (arguments.size() == 2) return print_cases(arguments[0], "");
  for (const char* filter : arguments.subspan(2)) print_cases(arguments[0], filter);
}

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) {
  try {
    tenon::run({argv + 1, argv + argc});
  } catch (const tenon::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
