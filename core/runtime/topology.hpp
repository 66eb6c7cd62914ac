#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

struct hwloc_topology;

namespace tenon {

/// A physical core. The numbers are the system's.
struct Core {
  std::vector<unsigned> cpus;  ///< Its usable hardware threads.
  unsigned numa_node = 0;
  int speed = 0;  ///< The rank of its kind, on a hybrid processor: higher is faster.
};

/// The cores that this process may run on, and their memory.
class Topology {
 public:
  /// This machine, as the calling thread's affinity and cpuset limit it.
  Topology();

  /// A made-up machine, in hwloc's synthetic syntax: "package:2 numa:1 core:4 pu:2". It is hybrid
  /// if `fast_cpus` lists some of its hardware threads: "4-7".
  explicit Topology(const std::string& description, const std::string& fast_cpus = {});

  std::span<const Core> cores() const { return cores_; }

  /// False for a synthetic topology. The calls below then do nothing, as when the system refuses.
  bool is_this_machine() const;

  /// Pins the calling thread to these hardware threads.
  void bind_this_thread(std::span<const unsigned> cpus) const;

  /// Migrates the calling thread to one of `cpus`, if its affinity allows, and restores that
  /// affinity.
  void move_this_thread(std::span<const unsigned> cpus) const;

  /// Sets the preferred NUMA node of the whole pages of a range that are not yet touched.
  void place_memory(void* address, size_t bytes, unsigned numa_node) const;

 private:
  struct Release {
    void operator()(hwloc_topology* topology) const;
  };

  void create();
  void load();
  void mark_as_fast(const std::string& cpus);
  void list_cores();

  std::unique_ptr<hwloc_topology, Release> topology_;
  std::vector<Core> cores_;
};

}  // namespace tenon
