#include "core/engine/model/model.hpp"

#include <algorithm>
#include <utility>

#include "core/engine/model/plan_memory.hpp"
#include "core/graph/ports.hpp"
#include "core/models/rope_frequencies.hpp"
#include "core/support/error.hpp"

namespace tenon {
namespace {

/// Pools of keys and values grow by this many pages, so that most steps leave them alone.
constexpr uint32_t page_growth = 16;

/// What growing a reserved cache leaves to the allocator, so that other requests can go on.
constexpr uint64_t system_margin = uint64_t{32} << 20;

constexpr uint64_t most_grammar_memory = uint64_t{128} << 20;

bool has_matmul_on_host(const ModelPlan& plan) {
  const std::span<const Node> nodes = plan.program.graph().nodes();
  for (size_t index = 0; index < nodes.size(); ++index) {
    const Device& device = *plan.placement.devices[plan.placement.nodes[index].device];
    if (nodes[index].op->is_matmul() && device.ref().info().shares_host_memory()) return true;
  }
  return false;
}

/// Each input of the text stage is a flag for each row.
bool flag_of(std::string_view port, const Chunk& chunk, size_t position) {
  if (port == ports::token_type) return chunk.second_text != 0 && position >= chunk.second_text;
  return chunk.long_rope == (port == ports::is_long_rope);
}

}  // namespace

double active_layer_weights(const ModelConfig& config) {
  const ExpertConfig& experts = config.experts;
  const double width = experts.count > 0 ? experts.top_k * experts.width + experts.shared_width
                                         : config.feed_forward;
  const double attention = 2.0 * (config.heads + config.kv_heads) * config.head_dim;
  return config.hidden * (attention + 3 * width);
}

Model::Model(const Checkpoint& checkpoint, const ModelOptions& options,
             const PlacementPolicy& policy, const Log& log, const LoadProgress& progress)
    : Model(plan_model(checkpoint, options, policy, log), nullptr, log, progress) {}

Model::Model(ModelPlan plan, const std::shared_ptr<MemoryAccount>& account, const Log& log,
             const LoadProgress& progress)
    : config_(plan.config),
      options_(plan.options),
      page_budgets_(plan.page_budgets),
      largest_chunk_(tenon::largest_chunk(page_budgets_, options_)),
      step_outputs_(plan.step_outputs),
      output_columns_(plan.output_row_bytes() / sizeof(float)),
      account_(account),
      memory_(account, MemoryUse::models),
      spare_cache_(account, MemoryUse::spare_cache),
      host_(host_memory(plan)),
      is_causal_(plan.program.is_causal(text_stage)),
      has_argmax_(plan.program.stages()[text_stage].find_output(ports::argmax) != nullptr),
      multiplies_on_host_(has_matmul_on_host(plan)),
      long_rope_start_(tenon::long_rope_start(config_)) {
  memory_.resize(reserved_bytes(plan), "the model");
  if (account_) account_->reclaim(fixed_bytes(plan));
  check_memory(plan, log);
  executor_ = std::make_unique<Executor>(std::move(plan.program), std::move(plan.placement),
                                         plan.limits(), progress, options_.weights);
  executor_->claim_pages(reserved_pages(page_budgets_));
  ordered_chunks_.reserve(options_.max_sequences);
  first_output_rows_.reserve(options_.max_sequences);
}

Ticket Model::submit(std::span<const Chunk> chunks) {
  for (size_t group = 0; group < page_budgets_.size(); ++group) reserve_pages(chunks, group);
  submitted_at_ = std::chrono::steady_clock::now();
  const bool wants_argmax = std::ranges::any_of(chunks, &Chunk::argmax_only);
  if (wants_argmax) expect_output(ports::argmax);
  const uint32_t logit_rows = order_chunks(chunks);
  const std::array<WantedRows, 2> wanted{
      {{ports::logits, logit_rows}, {ports::argmax, wants_argmax ? step_outputs_ : 0}}};
  fill_inputs(ordered_chunks_);
  return executor_->submit(text_stage, {ordered_chunks_, inputs_, wanted});
}

Outputs Model::wait(Ticket ticket) {
  const Outputs outputs = executor_->wait(ticket);
  uint32_t rows = 0;
  for (const Chunk& chunk : ordered_chunks_) rows += static_cast<uint32_t>(chunk.tokens.size());
  step_times_.record(rows, std::chrono::steady_clock::now() - submitted_at_);
  return outputs;
}

/// A download copies the start of a buffer, so the chunks that need their logits go first. No
/// result depends on the order. Returns how many output rows those chunks have.
uint32_t Model::order_chunks(std::span<const Chunk> chunks) {
  ordered_chunks_.clear();
  first_output_rows_.resize(chunks.size());
  uint32_t rows = 0;
  const auto append = [&](bool argmax_only) {
    for (size_t index = 0; index < chunks.size(); ++index) {
      if (chunks[index].argmax_only != argmax_only) continue;
      ordered_chunks_.push_back(chunks[index]);
      first_output_rows_[index] = std::exchange(rows, rows + chunks[index].outputs);
    }
  };
  append(false);
  const uint32_t logit_rows = rows;
  append(true);
  return logit_rows;
}

void Model::expect_output(std::string_view name) const {
  const Stage& stage = executor_->program().stages()[text_stage];
  if (stage.find_output(name) != nullptr) return;
  fail(ErrorKind::invalid_argument, "the model's {} has no output named {}", stage.name, name);
}

bool Model::is_recurrent() const {
  return std::ranges::any_of(page_budgets_, &Retention::recurrent, &PageBudget::retention);
}

void Model::fill_inputs(std::span<const Chunk> chunks) {
  const std::vector<Port>& wanted = executor_->program().stages()[text_stage].inputs;
  input_values_.resize(wanted.size());
  inputs_.clear();
  for (const Port& port : wanted) {
    std::vector<float>& values = input_values_[inputs_.size()];
    values.clear();
    for (const Chunk& chunk : chunks) {
      const size_t end = chunk.first_position + chunk.tokens.size();
      if (!chunk.long_rope && end > long_rope_start_) {
        fail(ErrorKind::invalid_argument,
             "a chunk with LongRoPE's short factors ends at {}, past the original context of {}",
             end, long_rope_start_);
      }
      for (size_t position = chunk.first_position; position < end; ++position) {
        values.push_back(flag_of(port.name, chunk, position) ? 1 : 0);
      }
    }
    inputs_.push_back({port.name, values});
  }
}

void Model::reserve_pages(std::span<const Chunk> chunks, size_t group) {
  uint32_t count = 1;
  for (const Chunk& chunk : chunks) {
    for (const uint32_t page : chunk.pages[group]) {
      if (page != no_page) count = std::max(count, page + 1);
    }
  }
  if (!grow_cache(group, std::min(count, page_budgets_[group].limit()))) {
    fail(ErrorKind::out_of_memory, "there is no memory for {} pages of cache", count);
  }
}

bool Model::grow_cache(size_t group, uint32_t count) {
  if (count <= pages_[group]) return true;
  const PageBudget& budget = page_budgets_[group];
  const uint32_t growth = budget.retention.recurrent ? 1 : page_growth;
  PagesByGroup grown = pages_;
  grown[group] = std::min((count + growth - 1) / growth * growth,
                          count <= budget.reserved ? budget.reserved : budget.limit());
  const bool is_first = pages_[group] == 0 && count <= growth;
  if (!spare_cache_.try_resize(spare_bytes(grown))) return false;
  try {
    if (is_first || has_memory_for((grown[group] - pages_[group]) * host_.page[group])) {
      executor_->reserve_pages(group, grown[group]);
      pages_ = grown;
    }
  } catch (...) {
    if (current_error().kind() != ErrorKind::out_of_memory) throw;
  }
  spare_cache_.try_resize(spare_bytes(pages_));
  has_spare_cache_ = spare_cache_.bytes() > 0;
  return count <= pages_[group];
}

uint64_t Model::spare_bytes(const PagesByGroup& pages) const {
  uint64_t bytes = 0;
  for (size_t group = 0; group < page_budgets_.size(); ++group) {
    bytes += less_or_zero(pages[group], page_budgets_[group].reserved) *
             (host_.page[group] + page_bookkeeping_bytes);
  }
  return bytes;
}

/// Past a cgroup's limit no allocation fails: the process is killed.
bool Model::has_memory_for(uint64_t bytes) const {
  return bytes == 0 || options_.memory_limit != 0 ||
         bytes <= less_or_zero(system_memory().available, system_margin);
}

uint64_t Model::grammar_memory() const {
  return std::min(most_grammar_memory, account_ ? account_->request_allowance() / 4 : UINT64_MAX);
}

void Model::free_cache() {
  executor_->recreate_pools();
  pages_ = {};
  spare_cache_.try_resize(0);
  has_spare_cache_ = false;
}

}  // namespace tenon
