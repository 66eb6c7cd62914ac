// Backends for tests, loaded straight from the build folder: no discovery, no probe.
#pragma once

#include <memory>
#include <string_view>

#include "core/runtime/placement.hpp"

namespace tenon::testing {

/// The table of "reference", a CPU plugin such as "cpu-avx2", or "discrete".
///
/// "discrete" computes as the reference does, but behaves like a GPU: it has two devices, each with
/// memory of its own, and does nothing until the host waits. Its options are `refuse`, an op such
/// as "rope/1" that it turns down; `precision`, the class that it claims; and `fail_on_token`, an
/// id that makes a step fail late.
const tenon_backend& plugin_table(std::string_view name);

std::shared_ptr<Backend> load_backend(std::string_view name, uint32_t threads = 1,
                                      const BackendOptions& options = {});
std::shared_ptr<Backend> load_backend(std::string_view name, std::shared_ptr<ThreadPool> threads,
                                      const BackendOptions& options = {});

/// A pool that fills a made-up machine with two NUMA nodes. `threads` is at least 2.
std::shared_ptr<ThreadPool> two_socket_pool(uint32_t threads);

/// Places every node on the backend's first device.
PlacementPolicy only_on(std::shared_ptr<Backend> backend);

}  // namespace tenon::testing
