#pragma once

#include <string>
#include <string_view>

#include "core/conformance/size_search.hpp"

namespace tenon::conformance {

/// Fails as a WrongAnswer unless the device's results are accurate, and have the same bits in
/// batches of other sizes. The message begins with what is large about the test, if anything is.
void run_sized_test(const DeviceRef& device, const SizedTest& test, const Random& random);

/// As a part of a case's name: "many_rows".
std::string_view name_of(Axis axis);

}  // namespace tenon::conformance
