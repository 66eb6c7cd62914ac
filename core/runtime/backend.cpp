#include "core/runtime/backend.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/support/error.hpp"

namespace tenon {
namespace {

constexpr uint32_t max_devices = 256;

static_assert(static_cast<int>(LogLevel::debug) == TENON_HOST_LOG_DEBUG &&
              static_cast<int>(LogLevel::error) == TENON_HOST_LOG_ERROR);

BackendCalls read_calls(const tenon_backend& table) {
  const BackendCalls calls{known_part(table.plugin), known_part(table.device),
                           known_part(table.plan),   known_part(table.queue),
                           known_part(table.weight), known_part(table.pool),
                           known_part(table.buffer)};
  const auto expect = [&](bool complete, std::string_view which) {
    if (!complete) {
      fail(ErrorKind::backend, "{}: its table of {} calls lacks a required one", table.name, which);
    }
  };
  const auto& [plugin, device, plan, queue, weight, pool, buffer] = calls;
  expect(plugin.create && plugin.destroy && plugin.device_info, "plugin");
  expect(device.open && device.close && device.supports, "device");
  expect(plan.compile && plan.destroy, "plan");
  expect(queue.create && queue.destroy && queue.run && queue.wait, "queue");
  expect(!table.weight || (weight.measure && weight.create && weight.write && weight.destroy),
         "weight");
  expect(!table.pool || (pool.measure && pool.create && pool.grow && pool.destroy), "pool");
  expect(!table.buffer || (buffer.create && buffer.destroy), "buffer");
  return calls;
}

ErrorKind kind_of(tenon_code code) {
  switch (code) {
    case TENON_CODE_INVALID: return ErrorKind::invalid_argument;
    case TENON_CODE_UNSUPPORTED: return ErrorKind::unsupported;
    case TENON_CODE_OUT_OF_MEMORY: return ErrorKind::out_of_memory;
    case TENON_CODE_NO_DEVICE: return ErrorKind::not_found;
    default: return ErrorKind::backend;
  }
}

}  // namespace

std::string_view text_of(const tenon_message& message) {
  const size_t length = strnlen(message.text, sizeof message.text);
  return length == 0 ? "it gave no reason" : std::string_view(message.text, length);
}

Backend::Backend(const tenon_backend& table, std::shared_ptr<ThreadPool> threads, Log log,
                 const BackendOptions& options)
    : table_(&table), options_(options), threads_(std::move(threads)), log_(std::move(log)) {
  const tenon_backend known = known_part(&table);
  if (known.name == nullptr || known.version == nullptr) {
    fail(ErrorKind::backend, "the plugin's table has no name or no version");
  }
  name_ = known.name;
  version_ = known.version;
  if (known.abi_major != TENON_ABI_MAJOR) {
    fail(ErrorKind::backend, "{} is built for backend ABI {}.{}, but this host has {}.{}", name_,
         known.abi_major, known.abi_minor, TENON_ABI_MAJOR, TENON_ABI_MINOR);
  }
  calls_ = read_calls(known);
  start(options);
  list_devices();
}

void Backend::start(const BackendOptions& options) {
  host_ = {
      .size = sizeof(tenon_host),
      .thread_count = threads_->size(),
      .context = this,
      .log =
          [](const tenon_host* host, int32_t level, const char* text) noexcept {
            const auto& self = *static_cast<const Backend*>(host->context);
            const int32_t known = std::clamp<int32_t>(level, 0, TENON_HOST_LOG_ERROR);
            self.log_.write(static_cast<LogLevel>(known), "{}: {}", self.name_, text ? text : "");
          },
      .run_team =
          [](const tenon_host* host, ThreadPool::Task task, void* argument) noexcept {
            static_cast<const Backend*>(host->context)->threads_->run(task, argument);
          },
      .numa_node_count = threads_->numa_node_count(),
      .numa_nodes = threads_->numa_nodes().data(),
      .place_memory =
          [](const tenon_host* host, void* address, uint64_t bytes, uint32_t node) noexcept {
            static_cast<const Backend*>(host->context)
                ->threads_->place_memory(address, bytes, node);
          },
  };
  std::vector<tenon_option> list;
  list.reserve(options.size());
  for (const auto& [key, value] : options) list.push_back({key.c_str(), value.c_str()});

  tenon_plugin* plugin = nullptr;
  call("start", calls_.plugin.create, &host_, list.data(), static_cast<uint32_t>(list.size()),
       &plugin);
  plugin_ = {plugin, calls_.plugin.destroy};
}

void Backend::list_devices() {
  for (uint32_t index = 0;; ++index) {
    const tenon_device_info* given = calls_.plugin.device_info(plugin_.get(), index);
    if (given == nullptr) break;
    if (index == max_devices) {
      fail(ErrorKind::backend, "{} lists over {} devices; device_info must end with NULL", name_,
           max_devices);
    }
    const tenon_device_info info = known_part(given);
    if (!info.description || !info.driver || !info.memory_domain) {
      fail(ErrorKind::backend, "{}: device {} is not fully described", name_, index);
    }
    devices_.push_back({info.description, info.driver, info.memory_domain});
    const bool copies = calls_.buffer.create && calls_.queue.upload && calls_.queue.download;
    if (!devices_.back().shares_host_memory() && !copies) {
      fail(ErrorKind::backend, "{}: device {} has its own memory, but no calls to copy to it",
           name_, index);
    }
  }
  if (devices_.empty()) fail(ErrorKind::not_found, "{}: {} lists none", no_device, name_);
}

void Backend::report(tenon_code code, std::string_view doing, const tenon_message& message) const {
  if (code == TENON_CODE_NO_DEVICE && !plugin_) {
    fail(ErrorKind::not_found, "{}: {}", no_device, text_of(message));
  }
  fail(kind_of(code), "{} failed to {}: {}", name_, doing, text_of(message));
}

}  // namespace tenon
