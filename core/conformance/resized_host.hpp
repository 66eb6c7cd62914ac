#pragma once

#include <memory>
#include <optional>

#include "core/conformance/argument_arena.hpp"
#include "core/runtime/backend.hpp"

namespace tenon::conformance {

/// An instance of a plugin whose `tenon_host` and `tenon_team` come as from another minor of the
/// ABI. A Harness does the same for every other struct.
class ResizedHost {
 public:
  /// `table` must be one that a Backend has accepted.
  ResizedHost(const tenon_backend& table, StructSizes sizes, std::shared_ptr<ThreadPool> threads,
              const Log& log, const BackendOptions& options);
  ResizedHost(const ResizedHost&) = delete;
  ResizedHost& operator=(const ResizedHost&) = delete;

  /// It may not be used once this object is gone.
  const std::shared_ptr<Backend>& backend() const { return backend_; }

 private:
  static tenon_code create(const tenon_host* host, const tenon_option* options, uint32_t count,
                           tenon_plugin** plugin, tenon_message* message);
  static void relay_log(const tenon_host* host, int32_t level, const char* text);
  static void relay_team(const tenon_host* host, ThreadPool::Task task, void* argument);

  const tenon_plugin_calls& calls_;
  tenon_plugin_calls wrapped_calls_;
  tenon_backend wrapped_;
  StructSizes sizes_;
  std::shared_ptr<ThreadPool> threads_;
  const tenon_host* real_host_ = nullptr;
  std::optional<Padded<tenon_host>> host_;
  std::shared_ptr<Backend> backend_;
};

}  // namespace tenon::conformance
