#include "core/runtime/device.hpp"

#include <algorithm>
#include <utility>

#include "core/support/error.hpp"

namespace tenon {

std::string DeviceRef::name() const {
  if (backend->devices().size() == 1) return backend->name();
  return fmt::format("{}:{}", backend->name(), index);
}

template <class Object, class Create, class... Args>
Owned<Object> Device::make(std::string_view doing, void (*destroy)(Object*), Create create,
                           Args... args) {
  Object* object = nullptr;
  backend().call(doing, create, args..., &object);
  return {object, destroy};
}

template <class Function, class... Args>
void Device::enqueue(std::string_view doing, Function function, Args... args) {
  try {
    backend().call(doing, function, queue_.get(), args...);
  } catch (...) {
    // Earlier work may still be using memory that the caller is about to reuse.
    drain();
    throw;
  }
  is_busy_ = true;
}

template <class Function, class... Args>
bool Device::call_optional(std::string_view doing, Function function, Args... args) {
  if (function == nullptr) return false;
  try {
    backend().call(doing, function, args...);
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported) throw;
    return false;
  }
}

Device::Device(DeviceRef ref)
    : ref_(std::move(ref)),
      device_(make("open a device", calls().device.close, calls().device.open, backend().handle(),
                   ref_.index)),
      queue_(make("create a queue", calls().queue.destroy, calls().queue.create, device_.get())) {}

Support Device::supports(const tenon_node& node, const tenon_limits& limits) {
  const char* answer = nullptr;
  tenon_message message{};
  const tenon_code code = calls().device.supports(device_.get(), &node, &limits, &answer, &message);
  if (code != TENON_CODE_OK) return {.refusal = std::string(text_of(message))};

  if (node.weight_count > 0 && calls().weight.create == nullptr) {
    return {.refusal = "it accepts the node, but has no calls for weights"};
  }
  if (node.pool_desc != nullptr && calls().pool.create == nullptr) {
    return {.refusal = "it accepts the node, but has no calls for state pools"};
  }
  const std::string_view name = answer != nullptr ? answer : "";
  if (const auto precision = find_precision(name)) return {.precision = precision};
  return {.refusal = fmt::format("this host does not know its precision class '{}'", name)};
}

std::optional<uint64_t> Device::free_memory() {
  uint64_t bytes = 0;
  const bool is_known =
      call_optional("tell its free memory", calls().device.free_memory, device_.get(), &bytes);
  return is_known ? std::optional(bytes) : std::nullopt;
}

std::optional<uint64_t> Device::measure_bandwidth() {
  uint64_t rate = 0;
  const bool is_known = call_optional("measure its bandwidth", calls().device.measure_bandwidth,
                                      device_.get(), &rate);
  return is_known ? std::optional(rate) : std::nullopt;
}

std::optional<Device::PlanSize> Device::measure_plan(const tenon_segment& segment,
                                                     const tenon_limits& limits) {
  PlanSize size;
  const bool is_known = call_optional("measure a segment", calls().plan.measure, device_.get(),
                                      &segment, &limits, &size.scratch_bytes, &size.own_bytes);
  return is_known ? std::optional(size) : std::nullopt;
}

Device::WeightSize Device::measure_weight(const tenon_weight_desc& desc) {
  WeightSize size;
  backend().call("measure a weight", calls().weight.measure, device_.get(), &desc, &size.bytes,
                 &size.row_granule);
  size.row_granule = std::max(size.row_granule, 1U);
  return size;
}

Owned<tenon_weight> Device::create_weight(const tenon_weight_desc& desc) {
  return make(fmt::format("hold {}", desc.name), calls().weight.destroy, calls().weight.create,
              device_.get(), &desc);
}

void Device::write_weight(tenon_weight* weight, uint32_t first_row, uint32_t row_count,
                          const std::byte* rows) const {
  backend().call("pack a weight", calls().weight.write, weight, first_row, row_count, rows);
}

Owned<tenon_weight> Device::borrow_weight(const tenon_weight_desc& desc, const std::byte* rows) {
  if (calls().weight.borrow == nullptr) return {nullptr, nullptr};
  try {
    return make(fmt::format("borrow {}", desc.name), calls().weight.destroy, calls().weight.borrow,
                device_.get(), &desc, rows);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::unsupported) throw;
    return {nullptr, nullptr};
  }
}

uint64_t Device::measure_page(const tenon_pool_desc& desc) {
  uint64_t bytes = 0;
  backend().call("measure a page", calls().pool.measure, device_.get(), &desc, &bytes);
  return bytes;
}

Owned<tenon_pool> Device::create_pool(const tenon_pool_desc& desc) {
  return make("create a cache", calls().pool.destroy, calls().pool.create, device_.get(), &desc);
}

void Device::grow_pool(tenon_pool* pool, uint32_t page_count) {
  backend().call("grow the cache", calls().pool.grow, pool, page_count);
}

Owned<tenon_buffer> Device::create_buffer(uint64_t bytes) {
  return make("create a buffer", calls().buffer.destroy, calls().buffer.create, device_.get(),
              bytes);
}

Owned<tenon_plan> Device::compile(const tenon_segment& segment, const tenon_limits& limits) {
  return make("compile a segment", calls().plan.destroy, calls().plan.compile, device_.get(),
              &segment, &limits);
}

uint64_t Device::scratch_bytes() const {
  return calls().plan.scratch_bytes != nullptr ? calls().plan.scratch_bytes(device_.get()) : 0;
}

bool Device::time_nodes(tenon_plan* plan, uint64_t* nanoseconds) {
  return call_optional("time its nodes", calls().plan.time_nodes, plan, nanoseconds);
}

void Device::upload(tenon_buffer* to, std::span<const std::byte> from) {
  if (!from.empty()) enqueue("upload", calls().queue.upload, to, from.data(), from.size());
}

void Device::run(tenon_plan* plan, const tenon_step& step) {
  enqueue("run a step", calls().queue.run, plan, &step);
}

void Device::download(std::span<std::byte> to, tenon_buffer* from) {
  if (!to.empty()) enqueue("download", calls().queue.download, to.data(), from, to.size());
}

void Device::drain() noexcept {
  tenon_message ignored;
  if (std::exchange(is_busy_, false)) calls().queue.wait(queue_.get(), &ignored);
}

void Device::wait() {
  if (!std::exchange(is_busy_, false)) return;
  backend().call("finish a step", calls().queue.wait, queue_.get());
}

}  // namespace tenon
