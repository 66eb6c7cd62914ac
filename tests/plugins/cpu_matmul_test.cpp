// The CPU plugin's matmuls: who computes what, and what comes of an infinity.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include <gtest/gtest.h>

#include "core/conformance/weights.hpp"
#include "core/runtime/executor.hpp"
#include "matmul/parallel.hpp"
#include "tests/support/test_backends.hpp"

namespace tenon {
namespace {

/// Has six pieces on each NUMA node, and notes the node of each that is asked for.
class NotingMatrix final : public cpu::Matrix {
 public:
  explicit NotingMatrix(std::vector<uint32_t>& nodes) : nodes_(nodes) {}

  uint32_t piece_count(uint32_t /*numa_node*/, uint32_t /*rows*/) const override { return 6; }
  void multiply(const cpu::Matmul&, uint32_t numa_node, uint32_t /*piece*/) const override {
    nodes_.push_back(numa_node);
  }

  void write(uint32_t, uint32_t, const std::byte*) override {}
  void decode_row(uint32_t, float*) const override {}
  bool shares_inputs(const Matrix&) const override { return false; }
  size_t prepared_bytes(uint32_t) const override { return 0; }
  void prepare(const plugin::Rows&, uint32_t, std::byte*) const override {}
  void copy_prepared(const std::byte*, uint32_t, uint32_t, std::byte*, uint32_t,
                     uint32_t) const override {}

 private:
  std::vector<uint32_t>& nodes_;
};

TEST(CpuMatmul, AThreadsOwnShareLiesOnItsNumaNode) {
  constexpr uint32_t members = 4, numa_nodes = 2;
  for (uint32_t member = 0; member < members; ++member) {
    std::vector<uint32_t> nodes;
    const NotingMatrix matrix(nodes);
    const std::vector<cpu::Matmul> matmuls(3, {.matrix = &matrix});
    const tenon_step step{};
    const tenon_team team{.index = member, .count = members};
    std::array<plugin::Cursor, members> cursors;
    std::vector<uint32_t> ends(numa_nodes * matmuls.size());
    cpu::run_matmuls({.step = step, .team = team, .cursors = cursors.data()}, matmuls, numa_nodes,
                     ends.data());
    EXPECT_EQ(nodes, std::vector<uint32_t>(9, member / 2));
  }
}

/// As an infinity, its sign would depend on how the CPU rounds a NaN to int8.
TEST(CpuMatmul, AnInfiniteActivationThatIsQuantizedGivesNan) {
  constexpr uint32_t rows = 16, columns = 256;
  conformance::Random random(1, "infinity");
  for (const char* name : {"q8_0", "q4_k", "q6_k"}) {
    const Encoding& encoding = *find_encoding(name);
    Graph graph;
    const Operand x = graph.add_input(columns);
    const Affine matrix{graph.add_weight(
        make_weight(encoding, rows, columns, conformance::Fill::product, random).tensor)};
    const Operand y = graph.linear("linear", x, matrix);
    graph.keep(y.value);
    const tenon_limits limits{sizeof(tenon_limits), 1, 1, 1, 1};
    Placement placement = place(graph, testing::only_on(testing::load_backend("cpu-avx2")), limits);
    Executor executor(Program("test", std::move(graph)), std::move(placement), limits);

    std::ranges::fill(executor.host_value(x.value).first(columns), 1.0F);
    executor.host_value(x.value)[5] = std::numeric_limits<float>::infinity();
    const TokenId token = 0;
    const uint32_t page = 0;
    const Chunk chunk{{&token, 1}, 0, in_all_groups({&page, 1})};
    executor.wait(executor.submit(0, {{&chunk, 1}}));
    for (const float result : executor.host_value(y.value).first(rows)) {
      EXPECT_TRUE(std::isnan(result)) << name << " gives " << result;
    }
  }
}

}  // namespace
}  // namespace tenon
