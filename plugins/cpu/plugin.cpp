#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/plugin/export.hpp>
#include <tenon/plugin/node_plan.hpp>
#include <tenon/plugin/plain_weight.hpp>
#include <tenon/plugin/precision.hpp>

#include "kv/latent_cache.hpp"
#include "kv/paged_kv_cache.hpp"
#include "matmul/lora_matrix.hpp"
#include "matmul/matrix.hpp"
#include "matmul/weight_arena.hpp"
#include "ops/kernels.hpp"
#include "options.hpp"

namespace tenon::cpu {
namespace {

MakeKernel* maker_for(std::string_view op) {
  if (op == TENON_OP_EMBED) return make_embed;
  if (op == TENON_OP_SELECT_ROWS) return make_select_rows;
  if (op == TENON_OP_SUPPLY_ROWS) return make_supply_rows;
  if (op == TENON_OP_ARGMAX) return make_argmax;
  if (op == TENON_OP_NORM) return make_norm;
  if (op == TENON_OP_LINEAR) return make_linear;
  if (op == TENON_OP_LINEAR_2) return make_linear_by_head;
  if (op == TENON_OP_LORA) return make_lora;
  if (op == TENON_OP_ACTIVATION) return make_activation;
  if (op == TENON_OP_ADD) return make_add;
  if (op == TENON_OP_MUL || op == TENON_OP_MUL_2) return make_mul;
  if (op == TENON_OP_CONCAT) return make_concat;
  if (op == TENON_OP_SUM) return make_sum;
  if (op == TENON_OP_SOFTMAX) return make_softmax;
  if (op == TENON_OP_MIX) return make_mix;
  if (op == TENON_OP_ROPE || op == TENON_OP_ROPE_2 || op == TENON_OP_ROPE_3) return make_rope;
  if (op == TENON_OP_KV_WRITE) return make_kv_write;
  if (op == TENON_OP_ATTENTION || op == TENON_OP_ATTENTION_2 || op == TENON_OP_ATTENTION_3)
    return make_attention;
  if (op == TENON_OP_LATENT_WRITE) return make_latent_write;
  if (op == TENON_OP_LATENT_ATTENTION) return make_latent_attention;
  if (op == TENON_OP_INDEXER) return make_indexer;
  if (op == TENON_OP_MOE_ROUTE) return make_moe_route;
  if (op == TENON_OP_MOE_ROUTE_2) return make_scored_route;
  if (op == TENON_OP_MOE_EXPERTS || op == TENON_OP_MOE_EXPERTS_2 || op == TENON_OP_MOE_EXPERTS_3)
    return make_moe_experts;
  if (op == TENON_OP_MOE_COMBINE) return make_moe_combine;
  if (op == TENON_OP_CAUSAL_CONV1D) return make_causal_conv1d;
  if (op == TENON_OP_GATED_DELTA) return make_gated_delta;
  if (op == TENON_OP_SELECTIVE_SCAN) return make_selective_scan;
  if (op == TENON_OP_COMPRESS) return make_compress;
  plugin::refuse("no kernel for " + std::string(op));
}

bool is_vector(const tenon_weight_desc& desc) { return desc.uses == TENON_USE_VECTOR; }
bool is_lora(const tenon_weight_desc& desc) { return desc.uses == TENON_USE_ADAPTER; }

std::unique_ptr<PagePool> make_pool(const tenon_pool_desc& desc) {
  if (plugin::is_latent(desc)) return std::make_unique<LatentCache>(desc);
  if (desc.format != std::string_view(TENON_STATE_RECURRENT_F32))
    return std::make_unique<PagedKvCache>(desc);
  return std::make_unique<PagePool>(
      desc.group, round_up(sizeof(float) * desc.heads * desc.head_dim, cache_line));
}

class CpuDevice final : public plugin::KernelDevice {
 public:
  CpuDevice(const tenon_host& host, const Options& options)
      : KernelDevice(host),
        options_(options),
        context_{host.thread_count, host.numa_node_count},
        arena_(host) {}

  const char* supports(const tenon_node& node, const tenon_limits& limits) override {
    maker_for(node.op);
    plugin::expect_f32_operands(node);
    plugin::expect_known_constants(node, TENON_ACTIVATION_SIGNED_SQRT, TENON_NORM_L2_CLIP);
    if (node.pool_desc != nullptr) measure_page(*node.pool_desc);

    const char* precision = TENON_PRECISION_F32;
    for (const tenon_weight_desc* weight : std::span(node.weight_descs, node.weight_count)) {
      if (weight == nullptr) continue;
      const MatrixFormat& format = matrix_format(weight->encoding);
      if (!is_vector(*weight) && (weight->uses & TENON_USE_VECTOR) != 0) {
        plugin::refuse(std::string(weight->name) + " is used both as a vector and as a matrix");
      }
      if (!is_lora(*weight) && (weight->uses & TENON_USE_ADAPTER) != 0) {
        plugin::refuse(std::string(weight->name) + " is used both by an adapter and by the model");
      }
      const bool is_in_f32 = plugin::is_op(node, TENON_OP_EMBED) ||
                             (format.precision == std::string_view(TENON_PRECISION_BF16) &&
                              !plugin::allows(limits, TENON_PRECISION_BF16));
      if (!is_in_f32 && plugin::is_coarser(format.precision, precision))
        precision = format.precision;
    }
    return precision;
  }

  plugin::WeightSize measure_weight(const tenon_weight_desc& desc) override {
    if (is_vector(desc)) return plugin::PlainWeight::measure(desc);
    if (is_lora(desc)) return LoraMatrix::measure(desc);
    return matrix_format(desc.encoding).measure(desc);
  }

  std::unique_ptr<plugin::Weight> create_weight(const tenon_weight_desc& desc) override {
    if (is_vector(desc)) return std::make_unique<plugin::PlainWeight>(desc);
    if (is_lora(desc)) return std::make_unique<LoraMatrix>(desc);
    return matrix_format(desc.encoding).create(desc, options_, arena_);
  }

  std::unique_ptr<plugin::Weight> borrow_weight(const tenon_weight_desc& desc,
                                                const std::byte* rows) override {
    const MatrixFormat& format = matrix_format(desc.encoding);
    if (format.borrow == nullptr) plugin::refuse(std::string(desc.encoding) + " must be packed");
    return format.borrow(desc, options_, rows);
  }

  uint64_t measure_page(const tenon_pool_desc& desc) override {
    return make_pool(desc)->page_bytes;
  }

  std::unique_ptr<plugin::Pool> create_pool(const tenon_pool_desc& desc) override {
    return make_pool(desc);
  }

 private:
  KernelPointer make_kernel(const tenon_node& node, const tenon_limits& limits) override {
    return maker_for(node.op)(node, limits, context_);
  }

  Options options_;
  KernelContext context_;
  WeightArena arena_;
};

}  // namespace

class CpuPlugin final : public plugin::Plugin {
 public:
  CpuPlugin(const tenon_host& host, plugin::Options options)
      : host_(host), options_(read_options(options)) {
#ifdef TENON_CPU_TILES
    if (!isa::Tiles::ask_permission()) plugin::refuse("Linux does not let this process use AMX");
#endif
  }

  std::vector<plugin::DeviceInfo> devices() const override {
    return {{.description = "CPU, " TENON_CPU_TITLE}};
  }

  std::unique_ptr<plugin::Device> open(uint32_t /*index*/) override {
    return std::make_unique<CpuDevice>(host_, options_);
  }

 private:
  const tenon_host& host_;
  Options options_;
};

}  // namespace tenon::cpu

TENON_EXPORT_PLUGIN(tenon::cpu::CpuPlugin)
