#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "core/runtime/backend.hpp"
#include "core/runtime/precision.hpp"

namespace tenon {

/// Owns one of a plugin's objects.
template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

/// One of a backend's devices.
struct DeviceRef {
  std::shared_ptr<Backend> backend;
  uint32_t index = 0;

  /// "cpu-avx2", or "cuda:1" for a backend with several devices.
  std::string name() const;
  const DeviceInfo& info() const { return backend->devices().at(index); }

  bool operator==(const DeviceRef&) const = default;
};

/// Whether a device supports a node: its precision if so, and otherwise the reason.
struct Support {
  std::optional<Precision> precision;
  std::string refusal;
};

/// One model's use of a device: the ABI's calls, throwing on failure. Only write_weight() may be
/// called from several threads at once. It must outlive all that it makes.
class Device {
 public:
  struct WeightSize {
    uint64_t bytes = 0;
    uint32_t row_granule = 1;
  };

  struct PlanSize {
    uint64_t scratch_bytes = 0;
    uint64_t own_bytes = 0;
  };

  explicit Device(DeviceRef ref);

  const DeviceRef& ref() const { return ref_; }

  Support supports(const tenon_node& node, const tenon_limits& limits);

  /// Each of the next three returns nothing if the device cannot tell.
  std::optional<uint64_t> free_memory();
  std::optional<uint64_t> measure_bandwidth();
  std::optional<PlanSize> measure_plan(const tenon_segment& segment, const tenon_limits& limits);

  WeightSize measure_weight(const tenon_weight_desc& desc);
  Owned<tenon_weight> create_weight(const tenon_weight_desc& desc);
  void write_weight(tenon_weight* weight, uint32_t first_row, uint32_t row_count,
                    const std::byte* rows) const;

  /// A weight over `rows`, which must outlive it. Null if the device needs a copy of its own.
  Owned<tenon_weight> borrow_weight(const tenon_weight_desc& desc, const std::byte* rows);

  uint64_t measure_page(const tenon_pool_desc& desc);
  Owned<tenon_pool> create_pool(const tenon_pool_desc& desc);
  void grow_pool(tenon_pool* pool, uint32_t page_count);

  Owned<tenon_buffer> create_buffer(uint64_t bytes);
  Owned<tenon_plan> compile(const tenon_segment& segment, const tenon_limits& limits);
  uint64_t scratch_bytes() const;

  /// False if the device cannot tell the time of each node.
  bool time_nodes(tenon_plan* plan, uint64_t* nanoseconds);

  /// upload(), run() and download() are asynchronous: they only queue their work.
  void upload(tenon_buffer* to, std::span<const std::byte> from);
  void run(tenon_plan* plan, const tenon_step& step);
  void download(std::span<std::byte> to, tenon_buffer* from);

  /// Waits for all that is queued.
  void wait();

  /// Waits for all that is queued and ignores errors, which would hide the one being handled.
  void drain() noexcept;

 private:
  const Backend& backend() const { return *ref_.backend; }
  const BackendCalls& calls() const { return ref_.backend->calls(); }

  /// Calls a function that makes an object from its arguments.
  template <class Object, class Create, class... Args>
  Owned<Object> make(std::string_view doing, void (*destroy)(Object*), Create create, Args... args);

  /// Makes an optional call. False if it is null or returns UNSUPPORTED.
  template <class Function, class... Args>
  bool call_optional(std::string_view doing, Function function, Args... args);

  template <class Function, class... Args>
  void enqueue(std::string_view doing, Function function, Args... args);

  DeviceRef ref_;
  Owned<tenon_device> device_;
  Owned<tenon_queue> queue_;
  bool is_busy_ = false;  ///< Work was queued, and not waited for.
};

}  // namespace tenon
