// All that the planner needs of a vendor's API.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <tenon/plugin/objects.hpp>

#include "kernels/arguments.hpp"

namespace tenon::gpu {

/// An address in a device's memory.
using Address = uint64_t;

struct KernelInfo {
  const char* name;
  uint32_t threads;
};

#define TENON_INFO(name, threads) KernelInfo{"tenon_" #name, threads},
inline constexpr std::array kernels{TENON_KERNELS(TENON_INFO)};
#undef TENON_INFO

#define TENON_NAME(name, threads) name,
enum class KernelId : uint32_t { TENON_KERNELS(TENON_NAME) };
#undef TENON_NAME

#define TENON_ID(name, threads) \
  constexpr KernelId id_of(const name& /*arguments*/) { return KernelId::name; }
TENON_KERNELS(TENON_ID)
#undef TENON_ID

/// The size of a launch, in thread blocks.
struct Grid {
  uint32_t x = 1;
  uint32_t y = 1;
  uint32_t z = 1;
};

struct Launch {
  template <class Arguments>
  Launch(Grid blocks, const Arguments& given)
      : kernel(static_cast<size_t>(id_of(given))), grid(blocks), argument_bytes(sizeof given) {
    static_assert(sizeof given <= sizeof arguments);
    std::memcpy(arguments.data(), &given, sizeof given);
  }

  size_t kernel;  ///< Into `kernels`.
  Grid grid;
  size_t argument_bytes;
  std::array<uint64_t, 42> arguments{};
};

/// A CUDA or HIP graph: launches that were recorded for replay.
class Graph : public plugin::Object {
 public:
  virtual void replay() = 0;
};

/// One stream of work on one GPU. Calls throw plugin::Failure, and come one at a time.
class Driver : public plugin::Object {
 public:
  virtual uint64_t free_bytes() = 0;
  virtual Address allocate(uint64_t bytes) = 0;

  /// Frees an allocation, after waiting for the work that might still use it.
  virtual void release(Address address) noexcept = 0;

  /// `from` is free again when this returns.
  virtual void upload(Address to, std::span<const std::byte> from) = 0;

  /// `to` is filled by the time that finish() returns.
  virtual void download(std::span<std::byte> to, Address from) = 0;

  virtual void launch(std::span<const Launch> launches) = 0;

  virtual std::unique_ptr<Graph> record(std::span<const Launch> /*launches*/) {
    plugin::refuse("this driver has no graphs");
  }

  virtual void finish() = 0;
};

/// A vendor's API, and its GPUs. Making one fails with NO_DEVICE if it finds none.
class Platform : public plugin::Object {
 public:
  virtual std::vector<plugin::DeviceInfo> devices() const = 0;
  virtual bool has_graphs() const { return false; }

  /// Thread-safe.
  virtual std::unique_ptr<Driver> open(uint32_t index) = 0;
};

}  // namespace tenon::gpu
