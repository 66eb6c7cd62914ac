#include <memory>
#include <vector>

#include <tenon/plugin/export.hpp>

#include "device.hpp"

namespace tenon::reference {

class ReferencePlugin final : public plugin::Plugin {
 public:
  ReferencePlugin(const tenon_host& host, plugin::Options options) : host_(host) {
    plugin::expect_no_options(options);
  }

  std::vector<plugin::DeviceInfo> devices() const override {
    return {{.description = "CPU, plain loops in f64"}};
  }

  std::unique_ptr<plugin::Device> open(uint32_t /*index*/) override {
    return std::make_unique<ReferenceDevice>(host_);
  }

 private:
  const tenon_host& host_;
};

}  // namespace tenon::reference

TENON_EXPORT_PLUGIN(tenon::reference::ReferencePlugin)
