#include "core/runtime/topology.hpp"

#include <algorithm>

#include <hwloc.h>
#include <sched.h>
#include <unistd.h>

#include "core/support/error.hpp"

namespace tenon {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

Bitmap make_bitmap(std::span<const unsigned> members = {}) {
  Bitmap bitmap(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  if (!bitmap) throw std::bad_alloc();
  for (const unsigned member : members) hwloc_bitmap_set(bitmap.get(), member);
  return bitmap;
}

/// The closest node. One higher in the tree, such as a CXL expander, is also local, but slower.
unsigned nearest_numa_node(hwloc_obj_t object) {
  while (object->memory_arity == 0 && object->parent != nullptr) object = object->parent;
  if (object->memory_arity > 0) object = object->memory_first_child;
  return std::max(hwloc_bitmap_first(object->nodeset), 0);
}

int speed_of(hwloc_topology_t topology, hwloc_obj_t core) {
  const int kind = hwloc_cpukinds_get_by_cpuset(topology, core->cpuset, 0);
  int rank = 0;  // hwloc calls it efficiency, and makes it -1 if it cannot tell.
  if (kind >= 0) hwloc_cpukinds_get_info(topology, kind, nullptr, &rank, nullptr, nullptr, 0);
  return std::max(rank, 0);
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
  load();
  list_cores();
}

Topology::Topology(const std::string& description, const std::string& fast_cpus) {
  create();
  if (hwloc_topology_set_synthetic(topology_.get(), description.c_str()) != 0) {
    fail(ErrorKind::invalid_argument, "'{}' does not describe a machine", description);
  }
  load();
  if (!fast_cpus.empty()) mark_as_fast(fast_cpus);
  list_cores();
}

void Topology::create() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) fail(ErrorKind::internal, "hwloc did not start");
  topology_.reset(topology);
  hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
}

void Topology::load() {
  if (hwloc_topology_load(topology_.get()) != 0) {
    fail(ErrorKind::internal, "hwloc could not read this machine's processors");
  }
}

void Topology::mark_as_fast(const std::string& cpus) {
  hwloc_topology_t topology = topology_.get();
  const Bitmap fast = make_bitmap();
  const Bitmap slow = make_bitmap();
  const bool is_list = hwloc_bitmap_list_sscanf(fast.get(), cpus.c_str()) == 0;
  hwloc_bitmap_andnot(slow.get(), hwloc_topology_get_topology_cpuset(topology), fast.get());
  if (!is_list || hwloc_cpukinds_register(topology, slow.get(), 0, 0, nullptr, 0) != 0 ||
      hwloc_cpukinds_register(topology, fast.get(), 1, 0, nullptr, 0) != 0) {
    fail(ErrorKind::invalid_argument, "'{}' does not list some of the machine's processors", cpus);
  }
}

void Topology::list_cores() {
  hwloc_topology_t topology = topology_.get();
  const Bitmap allowed = make_bitmap();
  if (!is_this_machine() || hwloc_get_cpubind(topology, allowed.get(), HWLOC_CPUBIND_THREAD) != 0) {
    hwloc_bitmap_fill(allowed.get());
  }

  const int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
  for (hwloc_obj_t object = hwloc_get_obj_by_depth(topology, depth, 0); object != nullptr;
       object = object->next_cousin) {
    Core core{.numa_node = nearest_numa_node(object), .speed = speed_of(topology, object)};
    for (int cpu = hwloc_bitmap_first(object->cpuset); cpu >= 0;
         cpu = hwloc_bitmap_next(object->cpuset, cpu)) {
      if (hwloc_bitmap_isset(allowed.get(), cpu) != 0) core.cpus.push_back(cpu);
    }
    if (!core.cpus.empty()) cores_.push_back(std::move(core));
  }
  if (cores_.empty()) fail(ErrorKind::internal, "hwloc found no core that this process may use");
}

bool Topology::is_this_machine() const {
  return hwloc_topology_is_thissystem(topology_.get()) != 0;
}

void Topology::bind_this_thread(std::span<const unsigned> cpus) const {
  hwloc_set_cpubind(topology_.get(), make_bitmap(cpus).get(), HWLOC_CPUBIND_THREAD);
}

// This runs in each step, so it uses cpu_set_t, which unlike hwloc's bitmaps needs no allocation.
void Topology::move_this_thread([[maybe_unused]] std::span<const unsigned> cpus) const {
#ifdef __linux__
  const auto here = static_cast<unsigned>(sched_getcpu());
  if (!is_this_machine() || std::ranges::count(cpus, here) > 0) return;
  cpu_set_t own;
  if (sched_getaffinity(0, sizeof own, &own) != 0) return;
  cpu_set_t wanted{};
  for (const unsigned cpu : cpus) {
    if (CPU_ISSET(cpu, &own)) CPU_SET(cpu, &wanted);
  }
  if (sched_setaffinity(0, sizeof wanted, &wanted) == 0) sched_setaffinity(0, sizeof own, &own);
#endif
}

void Topology::place_memory(void* address, size_t bytes, unsigned numa_node) const {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  if (std::align(page, page, address, bytes) == nullptr) return;
  // Without HWLOC_MEMBIND_STRICT, a node that is full overflows into the others.
  hwloc_set_area_membind(topology_.get(), address, bytes / page * page,
                         make_bitmap({&numa_node, 1}).get(), HWLOC_MEMBIND_BIND,
                         HWLOC_MEMBIND_BYNODESET);
}

}  // namespace tenon
