#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include "core/runtime/device.hpp"
#include "core/support/error.hpp"

namespace tenon {

enum class TestSizes { small, small_and_real };

/// Runs each op and encoding that the device accepts, at a small size and at those of real models,
/// and compares with answers that are built in. It needs no other plugin.
///
/// Throws a WrongAnswer, naming the op, the encoding and the size, if a result is further off than
/// the device's precision class allows, or if its bits depend on the batch size. It fails as an
/// ordinary Error if a call fails, or if the device accepts none of the tests.
///
/// Returns false if it left out a large test for which the device had no memory. Such a device may
/// still serve, since it has no room for a model's node of that size either.
bool run_known_answer_tests(const DeviceRef& device, TestSizes sizes = TestSizes::small_and_real,
                            const std::function<void()>& before_each = {});

/// A plugin lists a device but does not support it, as when it has no code for that GPU. Unlike
/// other failures to open a device, this will happen again.
class UnsupportedDevice : public Error {
 public:
  explicit UnsupportedDevice(const Error& error) : Error(error) {}
};

/// Runs the known-answer tests on a plugin's devices, one at a time.
class DeviceTester {
 public:
  explicit DeviceTester(std::shared_ptr<Backend> backend) : backend_(std::move(backend)) {}

  /// Returns and fails as run_known_answer_tests() does, or throws an UnsupportedDevice. A device
  /// that is described like one that has passed runs the same kernels, and gets only the small
  /// tests.
  bool test(uint32_t index, const std::function<void()>& before_each = {});

 private:
  std::shared_ptr<Backend> backend_;
  std::set<std::pair<std::string, std::string>> passed_;  ///< Descriptions and drivers.
};

}  // namespace tenon
