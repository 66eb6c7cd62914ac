// The graph of Inkling 2. In place of one residual stream, each block of layers keeps its sum, and
// a layer attends over those sums (attention residuals).

#include <algorithm>
#include <cmath>
#include <optional>

#include <fmt/core.h>

#include "core/graph/float_rows.hpp"
#include "core/models/families/inkling2/inkling2.hpp"
#include "core/models/mlp.hpp"

namespace tenon {
namespace {

using Config = Inkling2Config;

/// Of the L2 clips, and of the norms in attention residuals, whatever the config says.
constexpr float fixed_epsilon = 1e-6F;

/// A vector whose element i is `change(all of the tensor's elements, i)`.
template <class Change>
WeightId derived_vector(ModelBuilder& m, const Tensor& source, uint32_t length, Change change) {
  return m.add_weight(computed_tensor(source.name, 1, length, [=] {
    const std::vector<float> stored = float_rows(source, 0, source.rows);
    std::vector<float> values(length);
    for (size_t i = 0; i < length; ++i) values[i] = change(stored, i);
    return values;
  }));
}

/// The sums of the finished blocks, each normalized, and that of the current one so far.
struct Depth {
  std::vector<Operand> blocks;
  Operand partial;
};

Operand normalize(ModelBuilder& m, const std::string& name, Operand x) {
  return m.graph.norm(name, x, {m.graph.add_constant(1, x.columns)},
                      {TENON_NORM_RMS, x.columns, fixed_epsilon});
}

/// For each row of the role's tensor, which is a query, attention over the depth.
std::vector<Operand> attend_over_depth(ModelBuilder& m, const std::string& role, uint32_t queries,
                                       Depth depth) {
  const uint32_t width = m.config.hidden;
  const Tensor& stored = m.tensors.weight(role, queries, width);
  depth.blocks.push_back(normalize(m, role + "_norm", depth.partial));
  const auto count = static_cast<uint32_t>(depth.blocks.size());
  const Operand states = m.graph.concat(role + "_states", depth.blocks);
  std::vector<Operand> results;
  for (size_t i = 0; i < queries; ++i) {
    const std::string name = fmt::format("{}_{}", role, i);
    // Its length differs between the uses of one tensor, so passes share none.
    const WeightId query = m.graph.add_weight(computed_tensor(stored.name, 1, states.columns, [=] {
      const std::vector<float> own = float_rows(stored, i, 1);
      std::vector<float> repeated(size_t{count} * width);
      for (size_t at = 0; at < repeated.size(); ++at)
        repeated[at] = own[at % width] / std::sqrt(static_cast<float>(width));
      return repeated;
    }));
    const Operand scores = m.graph.sum(
        name + "_scores", m.graph.mul_by_vector(name + "_products", states, query), {width});
    results.push_back(
        m.graph.mix(name, states, m.graph.softmax(name + "_weights", scores, {count}), {count}));
  }
  return results;
}

/// (x + its convolution) * `factor`, as one filter.
Operand convolve_and_add(ModelBuilder& m, const std::string& role, Operand x, double factor) {
  const size_t taps = m.config.conv_kernel;
  const size_t columns = x.columns;
  const WeightId filter = derived_vector(
      m, m.tensors.weight(role, x.columns, m.config.conv_kernel), taps * columns,
      [=](const auto& stored, size_t i) {
        const size_t tap = i / columns;
        return static_cast<float>(
            (stored[i % columns * taps + tap] + (tap + 1 == taps ? 1.0 : 0.0)) * factor);
      });
  return m.graph.causal_conv1d(role, x, {filter}, {m.config.conv_kernel});
}

Operand short_convolution(ModelBuilder& m, const std::string& role, Operand x) {
  return convolve_and_add(m, role, x, 1 / std::sqrt(m.config.conv_kernel + 1));
}

/// The same, where each row adds taps of its own, for each head. They come from `input`.
Operand dynamic_convolution(ModelBuilder& m, const std::string& role, Operand x, Operand input) {
  const uint32_t taps = m.config.conv_kernel;
  const uint32_t heads = m.layer_heads().kv_heads;
  const double factor = 1 / std::sqrt(2 * taps + 1);
  const Matrix by_age = m.tensors.matrix(role + "_taps", heads * taps, input.columns)
                            .with_outputs_shuffled({.height = heads, .width = taps});
  const Operand own =
      m.scale(role + "_own", m.multiply(role + "_taps", input, {&by_age, 1}).front(), factor);

  std::vector<float> delay(2 * size_t{x.columns});
  std::fill_n(delay.begin(), x.columns, 1.0F);
  const WeightId one_back = m.add_weight(tensor_from_floats(role + "_delay", delay));
  Operand y = convolve_and_add(m, role, x, factor);
  for (uint32_t age = 0; age < taps; ++age) {
    const std::string name = fmt::format("{}_{}", role, age);
    if (age > 0) x = m.graph.causal_conv1d(name + "_delay", x, {one_back}, {2});
    y = m.graph.add(name, y, m.graph.mul(name + "_term", x, own.slice(age * heads, heads)));
  }
  return y;
}

/// Scales each head of `x` down to an L2 norm of at most `limit`, after its gain if it has one.
Operand clip_heads(ModelBuilder& m, const std::string& name, Operand x, uint32_t dim, float limit,
                   const std::optional<Tensor>& gain = {}) {
  const WeightId factors =
      gain ? derived_vector(m, *gain, x.columns,
                            [=](const auto& stored, size_t i) { return stored[i] / limit; })
           : m.graph.add_constant(1 / limit);
  return m.graph.norm(name, m.graph.mul_by_vector(name + "_scaled", x, factors),
                      {m.graph.add_constant(limit, dim)},
                      {TENON_NORM_L2_CLIP, dim, fixed_epsilon / limit});
}

class Builder {
 public:
  explicit Builder(ModelBuilder& m) : m_(m), c_(m.config.own<Config>()) {}

  Operand build() {
    m_.repeats_layers = c_.passes > 1;
    depth_.partial = m_.rms_norm("embedding_norm", m_.embed_tokens());
    run_layers(0, c_.loop_start);
    const Depth before_loop = depth_;
    for (uint32_t pass = 0; pass < c_.passes; ++pass) {
      std::optional<Depth> previous;
      if (pass > 0) {
        // The first block that a pass finishes is the one before the loop.
        previous = {
            {depth_.blocks.begin() + std::ssize(before_loop.blocks) + 1, depth_.blocks.end()},
            depth_.partial};
        depth_ = before_loop;
      }
      run_layers(c_.loop_start, c_.loop_end, previous);
    }
    run_layers(c_.loop_end, m_.config.layers);

    m_.enter_layer(std::nullopt);
    const Operand x = attend_over_depth(m_, "head_depth", 1, depth_).front();
    return m_.head(m_.rms_norm("final_norm", m_.graph.select_rows("select_outputs", x)));
  }

 private:
  void run_layers(uint32_t first, uint32_t end, const std::optional<Depth>& previous_pass = {}) {
    for (uint32_t layer = first; layer < end; ++layer) {
      m_.enter_layer(layer);
      messages_.clear();
      if (previous_pass)
        messages_ = attend_over_depth(m_, "messages", inkling2_messages.size(), *previous_pass);
      if (c_.passes == 1) ignore_messages();

      const Operand attended = short_convolution(m_, "attention_filter", attention(layer));
      if (layer % c_.block_layers == 0) {
        depth_.blocks.push_back(normalize(m_, "block_norm", depth_.partial));
        depth_.partial = attended;
      } else {
        depth_.partial = m_.graph.add("attention_residual", depth_.partial, attended);
      }
      const Operand x = m_.rms_norm(
          "ffn_norm", with_message(3, attend_over_depth(m_, "ffn_depth", 1, depth_).front()));
      const Operand y =
          moe(m_, x, x, {.activation = {{TENON_ACTIVATION_CAPPED_SWIGLU, c_.gate_cap, c_.up_cap}}});
      depth_.partial =
          m_.graph.add("ffn_residual", depth_.partial, short_convolution(m_, "ffn_filter", y));
    }
  }

  void ignore_messages() {
    m_.tensors.ignore("messages");
    for (const std::string_view kind : inkling2_messages) {
      for (const char* part : {"down", "forget", "gain"})
        m_.tensors.ignore(fmt::format("{}_message_{}", kind, part));
    }
  }

  /// In later passes: (1 - tanh(forget)) * x + tanh(gain) * message, by low-rank gates on both.
  Operand with_message(size_t index, Operand x) {
    if (messages_.empty()) return x;
    const std::string role = fmt::format("{}_message", inkling2_messages[index]);
    const Operand both = m_.graph.concat(role + "_inputs", {x, messages_[index]});
    const Operand low = m_.project(
        role + "_down", m_.unweighted_norm(role + "_norm", both, x.columns), c_.gate_rank);
    const auto gates = m_.project(role + "_gates", low,
                                  {{role + "_forget", x.columns}, {role + "_gain", x.columns}});
    constexpr tenon_activation_attributes tanh{TENON_ACTIVATION_SOFT_CAP, 1};
    const Operand lost =
        m_.graph.activation(role + "_lost", m_.scale(role + "_negated", gates[0], -1), x, tanh);
    const Operand kept = m_.graph.add(role + "_kept", x, lost);
    return m_.graph.add(role, kept,
                        m_.graph.activation(role + "_gained", gates[1], messages_[index], tanh));
  }

  /// What the queries, the keys and the values are made from. A sliding layer has one for all.
  std::array<Operand, 3> attention_inputs(uint32_t layer, bool slides) {
    const std::vector<Operand> mixed =
        layer == 0 ? std::vector{depth_.partial}
                   : attend_over_depth(m_, "attention_depth", slides ? 1 : 3, depth_);
    std::array<Operand, 3> inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::string norm =
          slides ? "attention_norm" : fmt::format("{}_input_norm", inkling2_messages[i]);
      const bool is_as_first = i > 0 && slides && messages_.empty();
      inputs[i] =
          is_as_first ? inputs[0] : m_.rms_norm(norm, with_message(i, mixed[i % mixed.size()]));
    }
    return inputs;
  }

  Operand attention(uint32_t layer) {
    const uint32_t window = m_.config.window_of(layer);
    const bool slides = window != 0;
    const auto [kv_heads, dim, rope, heads] = m_.layer_heads();
    const auto [x, for_keys, for_values] = attention_inputs(layer, slides);
    const auto products = m_.project("query_parts", x,
                                     {{"query", heads * dim},
                                      {"attention_gate", heads * dim},
                                      {"relative", heads * c_.relative_dim},
                                      {"sinks", heads}});
    const auto project_and_filter = [&, width = kv_heads * dim](const std::string& role,
                                                                Operand input) {
      const Operand y = m_.project(role, input, width);
      return slides ? short_convolution(m_, role + "_filter", y)
                    : dynamic_convolution(m_, role + "_filter", y, input);
    };
    const Operand keys =
        clip_heads(m_, "key_clip", project_and_filter("key", for_keys), dim, c_.head_clip);
    const PoolId pool = m_.cache(
        keys, m_.unweighted_norm("value_norm", project_and_filter("value", for_values), dim));

    const auto clip_and_sharpen = [&, count = heads](const std::string& role, Operand y,
                                                     float limit) {
      const uint32_t width = y.columns / count;
      y = clip_heads(m_, role, y, width, limit, m_.tensors.weight(role, count, width));
      return slides ? y : m_.graph.mul(role + "_sharpened", y, log_scale());
    };
    const Operand queries = clip_and_sharpen("query_clip", products[0], c_.head_clip);
    const Affine to_bias{m_.add_weight(
        m_.tensors.weight("relative_bias", slides ? window : c_.relative_extent, c_.relative_dim))};
    const Operand bias = m_.graph.linear_by_head(
        "relative_bias", clip_and_sharpen("relative_clip", products[2], c_.relative_clip),
        std::vector(heads, to_bias));

    const Retention kept = m_.graph.pool(pool).retention;
    const Operand y =
        m_.graph.attention_with_row_bias("attention", queries, products[3], bias, pool,
                                         {heads, kept.window, m_.attention_scale(), kept.leading});
    const Operand gated =
        m_.graph.activation("gated_attention", products[1], y, {TENON_ACTIVATION_SIGMOID});
    return m_.project("attention_output", gated, m_.config.hidden);
  }

  Operand log_scale() {
    if (!log_scale_) {
      log_scale_ = m_.by_position("log_scale", [floor = c_.log_scale_floor,
                                                alpha = c_.log_scale_alpha](uint32_t position) {
        return static_cast<float>(1 + alpha * std::log(std::max((position + 1.0) / floor, 1.0)));
      });
    }
    return *log_scale_;
  }

  ModelBuilder& m_;
  const Config& c_;
  Depth depth_;
  std::vector<Operand> messages_;  ///< For the current layer, from the previous pass.
  std::optional<Operand> log_scale_;
};

}  // namespace

Operand build_inkling2(ModelBuilder& m) { return Builder(m).build(); }

}  // namespace tenon
