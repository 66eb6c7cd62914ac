#include "core/runtime/thread_plan.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/runtime/thread_pool.hpp"
#include "tests/support/testing.hpp"

namespace tenon {
namespace {

using Cpus = std::vector<unsigned>;
using Nodes = std::vector<uint32_t>;

constexpr const char* two_sockets = "package:2 numa:1 core:6 pu:2";

ThreadPlan plan_on(const Topology& machine, uint32_t threads, std::optional<uint32_t> quota = {}) {
  return plan_threads(threads, machine.cores(), quota);
}

Cpus cpus_from(unsigned first, size_t count) {
  Cpus cpus(count);
  std::iota(cpus.begin(), cpus.end(), first);
  return cpus;
}

TEST(ThreadPlan, FollowsCoresAndQuotaUnlessTold) {
  const auto plan = [](uint32_t requested, std::optional<uint32_t> quota) {
    const ThreadPlan made = plan_on(Topology("core:8 pu:1"), requested, quota);
    return std::tuple(made.size(), !made.cpus.back().empty(), made.spin);
  };
  EXPECT_EQ(plan(0, {}), std::tuple(8, true, true));
  EXPECT_EQ(plan(0, 2), std::tuple(2, false, true));
  EXPECT_EQ(plan(4, 2), std::tuple(4, false, false));
  EXPECT_EQ(plan(12, {}), std::tuple(12, false, false));
  EXPECT_TRUE(testing::fails_with([&] { plan(5000, {}); }, {"5000", "1024"}));
}

TEST(ThreadPlan, GivesEachCoreOneThreadInTheOrderOfTheNodes) {
  // The system numbers the second threads of all cores after the first ones.
  const ThreadPlan plan = plan_on(Topology("package:2 numa:1 core:2 pu:2(indexes=2*4:1*2)"), 0);
  EXPECT_EQ(plan.cpus, (std::vector<Cpus>{{0, 4}, {1, 5}, {2, 6}, {3, 7}}));
  EXPECT_EQ(plan.numa_nodes, (Nodes{0, 0, 1, 1}));
}

TEST(ThreadPlan, SpreadsASmallerPoolEvenlyAndLeavesTheCoresToTheSystem) {
  const ThreadPlan plan = plan_on(Topology(two_sockets), 9);
  EXPECT_EQ(plan.numa_nodes, (Nodes{0, 0, 0, 0, 0, 1, 1, 1, 1}));
  EXPECT_EQ(plan.cpus[4], cpus_from(0, 12));
  EXPECT_EQ(plan.cpus[5], cpus_from(12, 12));
}

TEST(ThreadPlan, DoesNotSpreadAFewThreads) {
  const ThreadPlan plan = plan_on(Topology(two_sockets), 0, 3);
  EXPECT_EQ(plan.numa_nodes, (Nodes{0, 0, 0}));
  EXPECT_EQ(plan.cpus, std::vector<Cpus>(3));
}

TEST(ThreadPlan, SharesACoreOnlyWhenAllAreTaken) {
  const ThreadPlan plan = plan_on(Topology(two_sockets), 14);
  for (unsigned core = 0; core < 12; ++core) {
    EXPECT_EQ(std::ranges::count(plan.cpus, cpus_from(2 * core, 2)), core % 6 == 0 ? 2 : 1);
  }
  EXPECT_TRUE(plan.spin);

  const ThreadPlan crowded = plan_on(Topology(two_sockets), 64);
  EXPECT_TRUE(std::ranges::is_sorted(crowded.numa_nodes));
  EXPECT_EQ(std::ranges::count(crowded.numa_nodes, 1), 32);
  EXPECT_FALSE(crowded.spin);
}

TEST(ThreadPlan, TakesFastCoresFirst) {
  EXPECT_EQ(plan_on(Topology("core:4 pu:1", "2-3"), 0).cpus,
            (std::vector<Cpus>{{2}, {3}, {0}, {1}}));
  const ThreadPlan plan = plan_on(Topology("package:2 numa:1 core:8 pu:1", "8-15"), 10);
  EXPECT_EQ(plan.numa_nodes, (Nodes{0, 0, 1, 1, 1, 1, 1, 1, 1, 1}));
}

TEST(ThreadPlan, NumbersOnlyTheNodesThatItUses) {
  // As under an affinity that leaves two nodes, and one thread of some cores.
  const std::vector<Core> cores{{{9}, 5}, {{2, 3}, 1}, {{8}, 5}};
  const ThreadPlan plan = plan_threads(4, cores, {});
  EXPECT_EQ(plan.cpus, (std::vector<Cpus>{{2, 3}, {2, 3}, {9}, {8}}));
  EXPECT_EQ(plan.numa_nodes, (Nodes{0, 0, 1, 1}));
  EXPECT_EQ(plan.system_nodes, (Cpus{1, 5}));
}

TEST(Topology, GivesACoreItsNearestMemory) {
  const Topology machine("package:1 [numa(indexes=1,2,0)] group:2 [numa] core:1 pu:1");
  ASSERT_EQ(machine.cores().size(), 2);
  EXPECT_EQ(machine.cores()[0].numa_node, 1);
  EXPECT_EQ(machine.cores()[1].numa_node, 2);
}

TEST(Topology, MovesAThreadAndLeavesItsAffinity) {
  const Topology machine;
  machine.move_this_thread(machine.cores().front().cpus);
  machine.move_this_thread(machine.cores().back().cpus);
  EXPECT_EQ(Topology().cores().size(), machine.cores().size());
}

TEST(Topology, PlacesOnlyTheWholePagesOfARange) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  auto* memory = static_cast<char*>(
      mmap(nullptr, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const Topology machine;
  machine.place_memory(memory + 1, 3 * page - 2, machine.cores().front().numa_node);

  constexpr int policy_of_address = 2;  // MPOL_F_ADDR
  std::array<bool, 3> placed{};
  for (size_t index = 0; index < placed.size(); ++index) {
    int policy = 0;
    if (syscall(SYS_get_mempolicy, &policy, nullptr, 0, memory + index * page, policy_of_address) !=
        0) {
      GTEST_SKIP() << "this system has no memory policies, or forbids them";
    }
    placed[index] = policy != 0;
  }
  munmap(memory, 3 * page);
  EXPECT_EQ(placed, (std::array{false, true, false}));
}

}  // namespace
}  // namespace tenon
