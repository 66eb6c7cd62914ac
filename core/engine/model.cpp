#include "core/engine/model.hpp"

#include <algorithm>
#include <utility>

#include "core/models/families.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

/// Pools grow by this many pages, so that most steps leave them alone.
constexpr uint32_t page_growth = 16;

void expect_between(std::string_view name, uint32_t value, uint32_t low, uint32_t high) {
  if (value < low || value > high) {
    fail(ErrorKind::invalid_argument, "{} is {}, but must be from {} to {}", name, value, low,
         high);
  }
}

ModelOptions resolve(ModelOptions options, const ModelConfig& config) {
  if (options.context == 0) options.context = std::min(config.context, max_context);
  if (options.cache_tokens == 0) options.cache_tokens = options.context;
  expect_between("context", options.context, 1, max_context);
  expect_between("step_rows", options.step_rows, 1, max_step_rows);
  expect_between("max_sequences", options.max_sequences, 1, max_step_rows);
  if (options.cache_tokens < options.context) {
    fail(ErrorKind::invalid_argument, "a cache of {} tokens cannot hold a context of {}",
         options.cache_tokens, options.context);
  }
  options.max_sequences = std::min(options.max_sequences, options.step_rows);
  return options;
}

}  // namespace

const char* state_format(KvType type) {
  constexpr std::array formats{TENON_STATE_KV_F16, TENON_STATE_KV_F32, TENON_STATE_KV_Q8,
                               TENON_STATE_KV_Q4};
  return formats.at(static_cast<size_t>(type));
}

Model::Model(const Checkpoint& checkpoint, const ModelOptions& options,
             const PlacementPolicy& policy, const Log& log, const LoadProgress& progress)
    : config_(checkpoint.config), options_(resolve(options, config_)) {
  const tenon_limits limits{.size = sizeof(tenon_limits),
                            .rows = options_.step_rows,
                            .sequences = options_.max_sequences,
                            .outputs = options_.step_rows,
                            .context = options_.context};
  ModelGraph built = build_graph(checkpoint, {state_format(options_.kv_type)});
  Placement placement = place(built.graph, policy, limits, log);
  executor_ =
      std::make_unique<Executor>(std::move(built.graph), std::move(placement), limits, progress);
  logits_ = executor_->host_value(built.logits);
  if (options_.context > config_.context) {
    log.warn("the context of {} is longer than the {} that the model is made for", options_.context,
             config_.context);
  }
}

std::span<float> Model::forward(std::span<const Chunk> chunks) {
  for (size_t group = 0; group < executor_->graph().page_groups().size(); ++group) {
    uint64_t highest = 0;
    for (const Chunk& chunk : chunks) {
      for (const uint32_t page : chunk.pages[group]) {
        if (page != no_page) highest = std::max<uint64_t>(highest, page);
      }
    }
    const uint64_t wanted = (highest / page_growth + 1) * page_growth;
    executor_->reserve_pages(group,
                             static_cast<uint32_t>(std::min<uint64_t>(wanted, page_limit())));
  }
  size_t outputs = 0;
  for (const Chunk& chunk : chunks) outputs += chunk.outputs;
  executor_->run(chunks);
  return logits_.first(outputs * config_.vocabulary);
}

}  // namespace tenon
