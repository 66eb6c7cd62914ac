#include "core/runtime/topology.hpp"

#include <hwloc.h>
#include <unistd.h>

#include "core/support/error.hpp"

namespace tenon {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

Bitmap make_bitmap() {
  Bitmap bitmap(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  if (!bitmap) throw std::bad_alloc();
  return bitmap;
}

}  // namespace

void Topology::Release::operator()(hwloc_topology* topology) const {
  hwloc_topology_destroy(topology);
}

Topology::Topology() {
  create();
  // Otherwise discovery moves the calling thread from core to core.
  hwloc_topology_set_flags(topology_.get(), HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  // Without sysfs, as in a chroot, hwloc's Linux discovery complains on the standard error.
  if (access("/sys/devices/system/cpu", R_OK) != 0) {
    hwloc_topology_set_components(topology_.get(), HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
                                  "linux");
  }
  load(true);
}

Topology::Topology(const std::string& description) {
  create();
  if (hwloc_topology_set_synthetic(topology_.get(), description.c_str()) != 0) {
    fail(ErrorKind::invalid_argument, "'{}' does not describe a machine", description);
  }
  load(false);
}

void Topology::create() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) fail(ErrorKind::internal, "hwloc did not start");
  topology_.reset(topology);
  hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
}

void Topology::load(bool restrict_to_affinity) {
  hwloc_topology_t topology = topology_.get();
  if (hwloc_topology_load(topology) != 0) {
    fail(ErrorKind::internal, "hwloc could not read this machine's processors");
  }
  const Bitmap allowed = make_bitmap();
  if (!restrict_to_affinity ||
      hwloc_get_cpubind(topology, allowed.get(), HWLOC_CPUBIND_THREAD) != 0) {
    hwloc_bitmap_fill(allowed.get());
  }

  const int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
  for (hwloc_obj_t core = hwloc_get_obj_by_depth(topology, depth, 0); core != nullptr;
       core = core->next_cousin) {
    std::vector<unsigned> threads;
    for (int cpu = hwloc_bitmap_first(core->cpuset); cpu >= 0;
         cpu = hwloc_bitmap_next(core->cpuset, cpu)) {
      if (hwloc_bitmap_isset(allowed.get(), cpu) != 0) threads.push_back(cpu);
    }
    if (!threads.empty()) cores_.push_back(std::move(threads));
  }
  if (cores_.empty()) fail(ErrorKind::internal, "hwloc found no core that this process may use");
}

void Topology::bind_this_thread(uint32_t core) const {
  const Bitmap set = make_bitmap();
  for (const unsigned cpu : cores_.at(core)) hwloc_bitmap_set(set.get(), cpu);
  hwloc_set_cpubind(topology_.get(), set.get(), HWLOC_CPUBIND_THREAD);
}

}  // namespace tenon
