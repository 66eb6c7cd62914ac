#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

struct hwloc_topology;

namespace tenon {

/// The physical cores that this process may run on.
class Topology {
 public:
  /// This machine, as the calling thread's affinity and cpuset limit it.
  Topology();

  /// A made-up machine, in hwloc's synthetic syntax: "package:2 core:4 pu:2".
  explicit Topology(const std::string& description);

  uint32_t core_count() const { return static_cast<uint32_t>(cores_.size()); }

  /// Keeps the calling thread on one core, if the system lets it.
  void bind_this_thread(uint32_t core) const;

 private:
  struct Release {
    void operator()(hwloc_topology* topology) const;
  };

  void create();
  void load(bool restrict_to_affinity);

  std::unique_ptr<hwloc_topology, Release> topology_;
  std::vector<std::vector<unsigned>> cores_;  ///< The usable hardware threads of each core.
};

}  // namespace tenon
