// The reference plugin, but it waits or fails while certain files are in the folder that its option
// names. So a test decides when a load or a step ends, and never has to outrun one.

#include <cerrno>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <tenon/plugin/export.hpp>

#include "plugins/reference/device.hpp"

namespace tenon {
namespace {

namespace fs = std::filesystem;

/// `hold-WORK` makes it wait, which it shows with `holding-WORK`. `fail-WORK` makes it throw.
/// `slow-WORK` holds the milliseconds that it sleeps.
void pass_gate(const fs::path& folder, const std::string& work) {
  if (program_invocation_short_name == std::string("tenon-probe")) return;
  if (fs::exists(folder / ("hold-" + work))) {
    std::ofstream(folder / ("holding-" + work)).close();
    while (fs::exists(folder / ("hold-" + work))) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    fs::remove(folder / ("holding-" + work));
  }
  if (int delay = 0; std::ifstream(folder / ("slow-" + work)) >> delay) {
    std::this_thread::sleep_for(std::chrono::milliseconds(delay));
  }
  if (fs::exists(folder / ("fail-" + work))) throw std::runtime_error("the gate failed a " + work);
}

class GatedPlan final : public plugin::Plan {
 public:
  GatedPlan(std::unique_ptr<plugin::Plan> plan, fs::path folder)
      : plan_(std::move(plan)), folder_(std::move(folder)) {}

  void run(const tenon_step& step) override {
    pass_gate(folder_, "step");
    plan_->run(step);
  }

 private:
  std::unique_ptr<plugin::Plan> plan_;
  fs::path folder_;
};

class GatedDevice final : public reference::ReferenceDevice {
 public:
  GatedDevice(const tenon_host& host, fs::path folder)
      : ReferenceDevice(host), folder_(std::move(folder)) {}

  std::unique_ptr<plugin::Weight> create_weight(const tenon_weight_desc& desc) override {
    pass_gate(folder_, "load");
    return ReferenceDevice::create_weight(desc);
  }

  std::unique_ptr<plugin::Plan> compile(const tenon_segment& segment,
                                        const tenon_limits& limits) override {
    return std::make_unique<GatedPlan>(ReferenceDevice::compile(segment, limits), folder_);
  }

 private:
  fs::path folder_;
};

class GatedPlugin final : public plugin::Plugin {
 public:
  GatedPlugin(const tenon_host& host, plugin::Options options)
      : host_(host), folder_(options.empty() ? "" : options.front().value) {}

  std::vector<plugin::DeviceInfo> devices() const override { return {{.description = "Gated"}}; }

  std::unique_ptr<plugin::Device> open(uint32_t /*index*/) override {
    return std::make_unique<GatedDevice>(host_, folder_);
  }

 private:
  const tenon_host& host_;
  fs::path folder_;
};

}  // namespace
}  // namespace tenon

TENON_EXPORT_PLUGIN(tenon::GatedPlugin)
