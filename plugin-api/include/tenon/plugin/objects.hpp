// The ABI's objects as C++ classes. A plugin derives from them, and export.hpp does the rest. Each
// method has the thread rule and the ownership of the ABI call of the same name, and may throw.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <tenon/abi/backend.h>
#include <tenon/plugin/failure.hpp>

namespace tenon::plugin {

/// The base of everything that the host holds by handle.
class Object {
 public:
  Object() = default;
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;
};

/// The object behind a handle that this plugin gave out.
template <class Derived, class Handle>
Derived& from_handle(Handle* handle) {
  return static_cast<Derived&>(*reinterpret_cast<Object*>(handle));
}

class Buffer : public Object {};

class Weight : public Object {
 public:
  virtual void write(uint32_t first_row, uint32_t row_count, const std::byte* rows) = 0;
};

class Pool : public Object {
 public:
  virtual void grow(uint32_t page_count) = 0;
};

class Plan : public Object {
 public:
  virtual void run(const tenon_step& step) = 0;
  virtual void time_nodes(uint64_t* /*nanoseconds*/) { refuse("this device times no nodes"); }
};

/// A synchronous queue. An asynchronous device overrides all four calls.
class Queue : public Object {
 public:
  virtual void run(Plan& plan, const tenon_step& step) { plan.run(step); }
  virtual void wait() {}
  virtual void upload(Buffer& /*to*/, std::span<const std::byte> /*from*/) {
    refuse("this device has no buffers");
  }
  virtual void download(std::span<std::byte> /*to*/, Buffer& /*from*/) {
    refuse("this device has no buffers");
  }
};

struct WeightSize {
  uint64_t bytes = 0;
  uint32_t row_granule = 1;
};

struct PlanSize {
  uint64_t scratch_bytes = 0;
  uint64_t own_bytes = 0;
};

class Device : public Object {
 public:
  /// Returns a TENON_PRECISION_ string, or calls refuse().
  virtual const char* supports(const tenon_node& node, const tenon_limits& limits) = 0;
  virtual std::unique_ptr<Plan> compile(const tenon_segment& segment,
                                        const tenon_limits& limits) = 0;
  virtual uint64_t scratch_bytes() const noexcept { return 0; }

  virtual uint64_t free_memory() { refuse("this device has no memory of its own"); }
  virtual uint64_t measure_bandwidth() { refuse("this device has no memory of its own"); }
  virtual PlanSize measure_plan(const tenon_segment& /*segment*/, const tenon_limits& /*limits*/) {
    refuse("this device measures no plans");
  }

  virtual WeightSize measure_weight(const tenon_weight_desc& /*desc*/) {
    refuse("this device holds no weights");
  }
  virtual std::unique_ptr<Weight> create_weight(const tenon_weight_desc& /*desc*/) {
    refuse("this device holds no weights");
  }
  virtual std::unique_ptr<Weight> borrow_weight(const tenon_weight_desc& /*desc*/,
                                                const std::byte* /*rows*/) {
    refuse("this device borrows no weights");
  }
  virtual uint64_t measure_page(const tenon_pool_desc& /*desc*/) {
    refuse("this device holds no state");
  }
  virtual std::unique_ptr<Pool> create_pool(const tenon_pool_desc& /*desc*/) {
    refuse("this device holds no state");
  }
  virtual std::unique_ptr<Buffer> create_buffer(uint64_t /*bytes*/) {
    refuse("this device has no buffers");
  }
  virtual std::unique_ptr<Queue> create_queue() { return std::make_unique<Queue>(); }
};

struct DeviceInfo {
  std::string description;
  std::string driver;
  std::string memory_domain = TENON_DOMAIN_HOST;
};

using Options = std::span<const tenon_option>;

/// A derived class is constructed from `(const tenon_host&, Options)`.
class Plugin : public Object {
 public:
  virtual std::vector<DeviceInfo> devices() const = 0;
  virtual std::unique_ptr<Device> open(uint32_t index) = 0;
};

/// Rejects any option, for a plugin that has none.
inline void expect_no_options(Options options) {
  if (options.empty()) return;
  throw Failure(TENON_CODE_INVALID,
                std::string("unknown option '") + options.front().key + "': this plugin has none");
}

}  // namespace tenon::plugin
