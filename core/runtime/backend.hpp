#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/abi/backend.h>

#include "core/runtime/thread_pool.hpp"
#include "core/support/log.hpp"

namespace tenon {

using BackendOptions = std::map<std::string, std::string>;

struct DeviceInfo {
  std::string description;
  std::string driver;
  std::string memory_domain;

  bool shares_host_memory() const { return memory_domain == TENON_DOMAIN_HOST; }
};

/// A plugin's tables at the sizes that this host knows. A call that the plugin lacks is null.
struct BackendCalls {
  tenon_plugin_calls plugin{};
  tenon_device_calls device{};
  tenon_plan_calls plan{};
  tenon_queue_calls queue{};
  tenon_weight_calls weight{};
  tenon_pool_calls pool{};
  tenon_buffer_calls buffer{};
};

/// The start of the error message when a plugin finds no device.
inline constexpr std::string_view no_device = "no device";

/// Copies the fields of a size-prefixed ABI struct that both host and plugin know. The rest are
/// zero.
template <class Table>
Table known_part(const Table* table) {
  Table copy{};
  if (table != nullptr) std::memcpy(&copy, table, std::min<size_t>(table->size, sizeof copy));
  return copy;
}

/// A running instance of a plugin. Its table may come from a shared library or be linked in.
class Backend {
 public:
  /// Fails, with the reason, if the table breaks the ABI or the plugin does not start. A plugin
  /// that finds no device fails as `not_found`.
  Backend(const tenon_backend& table, std::shared_ptr<ThreadPool> threads, Log log,
          const BackendOptions& options = {});
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;

  const std::string& name() const { return name_; }
  const std::string& version() const { return version_; }
  const std::vector<DeviceInfo>& devices() const { return devices_; }
  const BackendCalls& calls() const { return calls_; }
  tenon_plugin* handle() const { return plugin_.get(); }
  ThreadPool& threads() const { return *threads_; }

  /// The constructor's arguments, for making another instance. The table is borrowed.
  const tenon_backend& table() const { return *table_; }
  const BackendOptions& options() const { return options_; }

  /// Makes a fallible ABI call, with a message as its last argument, and throws if it fails.
  template <class Function, class... Args>
  void call(std::string_view doing, Function function, Args... args) const {
    tenon_message message;
    message.text[0] = '\0';
    const tenon_code code = function(args..., &message);
    if (code != TENON_CODE_OK) report(code, doing, message);
  }

 private:
  [[noreturn]] void report(tenon_code code, std::string_view doing,
                           const tenon_message& message) const;
  void start(const BackendOptions& options);
  void list_devices();

  const tenon_backend* table_;
  BackendOptions options_;
  std::string name_;
  std::string version_;
  BackendCalls calls_;
  std::shared_ptr<ThreadPool> threads_;
  Log log_;
  tenon_host host_{};
  std::unique_ptr<tenon_plugin, void (*)(tenon_plugin*)> plugin_{nullptr, nullptr};
  std::vector<DeviceInfo> devices_;
};

/// The text of a plugin's message, even if it lacks its NUL.
std::string_view text_of(const tenon_message& message);

}  // namespace tenon
