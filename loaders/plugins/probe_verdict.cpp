#include "loaders/plugins/probe_verdict.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/conformance/known_answers.hpp"
#include "core/conformance/wrong_answer.hpp"
#include "core/support/parse_number.hpp"
#include "loaders/config/config_value.hpp"

namespace tenon {

ProbeRefusal::Kind refusal_kind(const Error& error) {
  const bool recurs = dynamic_cast<const WrongAnswer*>(&error) != nullptr ||
                      dynamic_cast<const UnsupportedDevice*>(&error) != nullptr;
  return recurs ? ProbeRefusal::Kind::fault : ProbeRefusal::Kind::transient;
}

void ProbeVerdict::refuse_if_no_device_is_left(size_t device_count) {
  if (refused_devices.size() < device_count) return;
  ProbeRefusal all{ProbeRefusal::Kind::fault};
  for (const auto& [index, own] : refused_devices) {
    all.kind = std::max(all.kind, own.kind);
    if (device_count > 1) all.reason += fmt::format("{}device {}: ", index > 0 ? "; " : "", index);
    all.reason += own.reason;
    all.libraries.insert(own.libraries.begin(), own.libraries.end());
  }
  refusal = std::move(all);
}

std::string write_device_set(const DeviceSet& devices) {
  return fmt::format("{}", fmt::join(devices, ","));
}

std::optional<DeviceSet> read_device_set(std::string_view text) {
  DeviceSet devices;
  if (text.empty()) return devices;
  for (const std::string_view part : split(text, ',')) {
    const std::optional<uint32_t> index = parse_number<uint32_t>(part);
    if (!index) return std::nullopt;
    devices.insert(*index);
  }
  return devices;
}

}  // namespace tenon
