#include "core/conformance/resized_host.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>

namespace tenon::conformance {
namespace {

template <class Table>
Table copy_of(const Table& table) {
  Table copy{};
  std::memcpy(&copy, &table, std::min<size_t>(table.size, sizeof copy));
  copy.size = sizeof copy;
  return copy;
}

}  // namespace

ResizedHost::ResizedHost(const tenon_backend& table, StructSizes sizes,
                         std::shared_ptr<ThreadPool> threads, const Log& log,
                         BackendOptions options)
    : calls_(*table.plugin), sizes_(sizes), threads_(std::move(threads)) {
  tenon_plugin_calls calls = copy_of(calls_);
  calls.create = create;
  tenon_backend wrapped = copy_of(table);
  wrapped.plugin = &calls;
  // The ABI's `create` takes no context, so this object's address goes as the first option.
  options[""] = std::to_string(std::bit_cast<uintptr_t>(this));
  backend_ = std::make_shared<Backend>(wrapped, threads_, log, options);
}

tenon_code ResizedHost::create(const tenon_host* host, const tenon_option* options, uint32_t count,
                               tenon_plugin** plugin, tenon_message* message) {
  const auto address = static_cast<uintptr_t>(std::strtoull(options[0].value, nullptr, 10));
  ResizedHost& self = *std::bit_cast<ResizedHost*>(address);
  self.real_host_ = host;
  tenon_host relay = *host;
  relay.context = &self;
  relay.log = relay_log;
  relay.run_team = relay_team;
  relay.place_memory = [](const tenon_host* from, void* start, uint64_t bytes, uint32_t node) {
    static_cast<const ResizedHost*>(from->context)->threads_->place_memory(start, bytes, node);
  };
  return self.calls_.create(&self.host_.emplace(relay, self.sizes_).value, options + 1, count - 1,
                            plugin, message);
}

void ResizedHost::relay_log(const tenon_host* host, int32_t level, const char* text) {
  const tenon_host* real = static_cast<const ResizedHost*>(host->context)->real_host_;
  real->log(real, level, text);
}

void ResizedHost::relay_team(const tenon_host* host, ThreadPool::Task task, void* argument) {
  const auto& self = *static_cast<const ResizedHost*>(host->context);
  self.threads_->run([&](const tenon_team& team) {
    const Padded<tenon_team> resized(team, self.sizes_);
    task(argument, &resized.value);
  });
}

}  // namespace tenon::conformance
