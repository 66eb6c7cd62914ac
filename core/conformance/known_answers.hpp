#pragma once

#include <functional>
#include <memory>

#include "core/runtime/device.hpp"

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

/// The same on each of a plugin's devices. One that is described as an earlier one is runs the same
/// kernels, and gets only the small tests. `before_each` is told the device's index.
bool probe_devices(const std::shared_ptr<Backend>& backend,
                   const std::function<void(uint32_t)>& before_each = {});

}  // namespace tenon
