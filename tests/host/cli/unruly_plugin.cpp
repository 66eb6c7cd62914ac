// The reference plugin, until its option `fault` tells it what to do wrong when it meets an add.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <unistd.h>

#include <tenon/plugin/export.hpp>

#include "plugins/reference/device.hpp"

namespace tenon {
namespace {

/// Forgets its second input.
class CopyKernel final : public plugin::Kernel {
 public:
  void run(const plugin::Call& call) const noexcept override {
    const plugin::Rows& out = call.outputs[0];
    for (const uint32_t row : call.share(out.count)) {
      std::copy_n(call.inputs[0][row], out.columns, out[row]);
    }
  }
};

class UnrulyDevice final : public reference::ReferenceDevice {
 public:
  UnrulyDevice(const tenon_host& host, std::string fault)
      : ReferenceDevice(host), fault_(std::move(fault)) {}

 protected:
  std::unique_ptr<plugin::Kernel> make_kernel(const tenon_node& node,
                                              const tenon_limits& limits) override {
    if (node.op == std::string_view(TENON_OP_ADD)) {
      if (fault_ == "crash") std::abort();
      if (fault_ == "exit") std::_Exit(0);
      if (fault_ == "print") std::puts("chatter");
      while (fault_ == "hang") pause();
      if (fault_ == "copy") return std::make_unique<CopyKernel>();
    }
    return ReferenceDevice::make_kernel(node, limits);
  }

 private:
  std::string fault_;
};

class UnrulyPlugin final : public plugin::Plugin {
 public:
  UnrulyPlugin(const tenon_host& host, plugin::Options options)
      : host_(host), fault_(options.empty() ? "" : options.front().value) {
    if (fault_ == "crash-at-start") std::abort();
  }

  std::vector<plugin::DeviceInfo> devices() const override { return {{.description = "Unruly"}}; }

  std::unique_ptr<plugin::Device> open(uint32_t /*index*/) override {
    return std::make_unique<UnrulyDevice>(host_, fault_);
  }

 private:
  const tenon_host& host_;
  std::string fault_;
};

}  // namespace
}  // namespace tenon

TENON_EXPORT_PLUGIN(tenon::UnrulyPlugin)
