// A Tenon backend on the C++ helpers. It takes over RMS norms and matrix products, and leaves the
// rest to others. To add an op, write its kernel and name it in both methods of ExampleDevice.

#include <cmath>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include <tenon/plugin/export.hpp>
#include <tenon/plugin/node_plan.hpp>
#include <tenon/plugin/plain_weight.hpp>

namespace {

using namespace tenon::plugin;

/// A constructor copies what it needs from the node, which is only borrowed. The node's weights
/// outlive the kernel.
class RmsNorm final : public Kernel {
 public:
  explicit RmsNorm(const tenon_node& node)
      : op_(attributes_of<tenon_norm_attributes>(node)),
        gain_(vector_of(node, 0)),
        bias_(vector_of(node, 1)) {}

  void run(const Call& call) const noexcept override {
    const Rows& x = call.inputs[0];
    for (const uint32_t row : call.share(x.count)) {
      for (uint32_t first = 0; first < x.columns; first += op_.width) {
        normalize(x[row] + first, call.outputs[0][row] + first);
      }
    }
  }

 private:
  void normalize(const float* x, float* y) const {
    const float squares = std::inner_product(x, x + op_.width, x, 0.0F);
    const float scale = 1 / std::sqrt(squares / static_cast<float>(op_.width) + op_.epsilon);
    for (uint32_t i = 0; i < op_.width; ++i) {
      y[i] = x[i] * scale * gain_[i] + (bias_ != nullptr ? bias_[i] : 0);
    }
  }

  tenon_norm_attributes op_;
  const float* gain_;
  const float* bias_;
};

/// Threads divide the outputs, never a sum. So each sum has one order, whatever the number of
/// threads or of rows, and its bits never change.
class Linear final : public Kernel {
 public:
  Linear(const tenon_node& node, uint32_t threads)
      : columns_(node.inputs[0].columns), threads_(threads) {
    for (uint32_t i = 0; i < node.output_count; ++i) {
      products_.push_back({weight_of<PlainWeight>(node, 2 * i), vector_of(node, 2 * i + 1)});
    }
  }

  /// run() may not allocate, so it asks here for one decoded row for each thread.
  size_t workspace_bytes() const override { return threads_ * columns_ * sizeof(float); }

  void run(const Call& call) const noexcept override {
    float* weights = reinterpret_cast<float*>(call.workspace) + call.team.index * columns_;
    const Rows& x = call.inputs[0];
    for (size_t i = 0; i < products_.size(); ++i) {
      const auto [matrix, bias] = products_[i];
      const Rows& y = call.outputs[i];
      for (const uint32_t n : call.share(y.columns)) {
        matrix->decode_row(n, weights);
        for (uint32_t row = 0; row < x.count; ++row) {
          const float sum = std::inner_product(weights, weights + columns_, x[row], 0.0F);
          y[row][n] = sum + (bias != nullptr ? bias[n] : 0);
        }
      }
    }
  }

 private:
  struct Product {
    const PlainWeight* matrix;
    const float* bias;
  };

  size_t columns_;
  size_t threads_;
  std::vector<Product> products_;
};

/// KernelDevice runs a segment's kernels in turn on the host's threads, in the standard
/// floating-point mode, and finds room for the values between them.
class ExampleDevice final : public KernelDevice {
 public:
  using KernelDevice::KernelDevice;

  /// A later host may offer ops, types, encodings and constants that these headers lack. Accept
  /// only what you know. `tenon explain` shows the reasons.
  const char* supports(const tenon_node& node, const tenon_limits& /*limits*/) override {
    if (is_op(node, TENON_OP_NORM)) {
      if (attributes_of<tenon_norm_attributes>(node).kind != TENON_NORM_RMS) {
        refuse("no kernel for norms other than RMS");
      }
    } else if (!is_op(node, TENON_OP_LINEAR)) {
      refuse(std::string("no kernel for ") + node.op);
    }
    expect_f32_operands(node);
    for (const tenon_weight_desc* weight : std::span(node.weight_descs, node.weight_count)) {
      if (weight != nullptr) decoder_for(*weight);  // Refuses one that it cannot decode.
    }
    return TENON_PRECISION_F32;
  }

  /// A faster plugin derives its own Weight, and packs the rows as they arrive.
  WeightSize measure_weight(const tenon_weight_desc& desc) override {
    return PlainWeight::measure(desc);
  }

  std::unique_ptr<Weight> create_weight(const tenon_weight_desc& desc) override {
    return std::make_unique<PlainWeight>(desc);
  }

 protected:
  std::unique_ptr<Kernel> make_kernel(const tenon_node& node,
                                      const tenon_limits& /*limits*/) override {
    if (is_op(node, TENON_OP_NORM)) return std::make_unique<RmsNorm>(node);
    return std::make_unique<Linear>(node, host().thread_count);
  }
};

class ExamplePlugin final : public Plugin {
 public:
  ExamplePlugin(const tenon_host& host, Options options) : host_(host) {
    expect_no_options(options);
  }

  std::vector<DeviceInfo> devices() const override {
    return {{.description = "CPU, an example in C++"}};
  }

  std::unique_ptr<Device> open(uint32_t /*index*/) override {
    return std::make_unique<ExampleDevice>(host_);
  }

 private:
  const tenon_host& host_;
};

}  // namespace

TENON_EXPORT_PLUGIN(ExamplePlugin)
