#pragma once

#include <memory>
#include <string_view>

#include <tenon/plugin/kernel.hpp>

namespace tenon::reference {

using KernelFactory = std::unique_ptr<plugin::Kernel>(const tenon_node& node,
                                                      const tenon_limits& limits, uint32_t threads);

/// Refuses an op that the ABI does not define.
KernelFactory* factory_for(std::string_view op);

}  // namespace tenon::reference
