#pragma once

#include "core/runtime/device.hpp"

namespace tenon {

/// Runs each op and encoding that the device accepts, on one row and on many, and compares with
/// answers that are built in. It needs no other plugin, and takes tens of milliseconds.
///
/// Fails as `backend`, naming the op and the encoding, if an answer is further off than the
/// device's precision class allows. It also fails if the device accepts none of the tests.
void run_known_answer_tests(const DeviceRef& device);

}  // namespace tenon
