// The CPU plugin on large teams: how often they wait, and that their size changes no bit.

#include <algorithm>
#include <deque>
#include <map>
#include <random>

#include <gtest/gtest.h>

#include <tenon/plugin/kernel.hpp>

#include "tests/support/test_backends.hpp"
#include "tests/support/tiny_checkpoint.hpp"

namespace tenon {
namespace {

using testing::load_backend;
using testing::only_on;
using testing::same_bits;
using testing::two_socket_pool;

/// What the plugin has asked of its host.
struct Requests {
  uint32_t barriers = 0;                      ///< With the one that ends each task.
  std::map<uint32_t, uint64_t> placed_bytes;  ///< By NUMA node.
} requests;

struct Call {
  ThreadPool::Task task;
  void* argument;
};

void run_and_count(void* call, const tenon_team* real) {
  tenon_team team = *real;
  team.context = static_cast<void*>(&real);
  team.barrier = [](const tenon_team* own) {
    const tenon_team* inner = *static_cast<const tenon_team**>(own->context);
    if (inner->index == 0) ++requests.barriers;
    inner->barrier(inner);
  };
  const auto [task, argument] = *static_cast<Call*>(call);
  task(argument, &team);
}

/// The AVX2 plugin, whose requests are counted.
std::shared_ptr<Backend> watched_cpu(std::shared_ptr<ThreadPool> threads) {
  static const tenon_backend& real = testing::plugin_table("cpu-avx2");
  static std::deque<tenon_host> hosts;
  static tenon_plugin_calls calls = *real.plugin;
  static tenon_backend table = real;
  table.plugin = &calls;
  calls.create = [](const tenon_host* given, auto... rest) {
    static const auto run_team = given->run_team;
    tenon_host& host = hosts.emplace_back(*given);
    host.run_team = [](const tenon_host* own, ThreadPool::Task task, void* argument) {
      Call call{task, argument};
      run_team(own, run_and_count, &call);
      ++requests.barriers;
    };
    host.place_memory = [](const tenon_host*, void*, uint64_t bytes, uint32_t node) {
      requests.placed_bytes[node] += bytes;
    };
    return real.plugin->create(&host, rest...);
  };
  return std::make_shared<Backend>(table, std::move(threads), Log(), BackendOptions());
}

/// Layers of Qwen3 whose queries and activations are too wide for each thread to repeat.
class WideLayers {
 public:
  WideLayers(uint32_t layers, std::shared_ptr<ThreadPool> threads) {
    Operand x = graph_.embed("embed", weight(100, hidden), {TENON_EMBED_BY_TOKEN});
    for (uint32_t layer = 0; layer < layers; ++layer) x = add_feed_forward(add_attention(x));
    result_ = norm(x, hidden).value;
    graph_.keep(result_);
    const tenon_limits limits{sizeof(tenon_limits), page_tokens, 1, page_tokens, page_tokens};
    Placement placement = place(graph_, only_on(watched_cpu(std::move(threads))), limits);
    executor_.emplace(Program("test", std::move(graph_)), std::move(placement), limits);
    executor_->reserve_pages(0, 1);
  }

  std::vector<float> run(std::span<const TokenId> tokens, uint32_t first_position = 0) {
    const uint32_t page = 0;
    const Chunk chunk{tokens, first_position, in_all_groups({&page, 1})};
    executor_->wait(executor_->submit(0, {{&chunk, 1}}));
    const float* result = executor_->host_value(result_).data();
    return {result, result + tokens.size() * hidden};
  }

 private:
  static constexpr uint32_t hidden = 64, head_dim = 128, heads = 12, kv_heads = 2, width = 1056;

  WeightId weight(uint32_t rows, uint32_t columns) {
    std::vector<float> values(size_t{rows} * columns);
    for (float& value : values) value = static_cast<float>(random_() % 201) / 500 - 0.2F;
    const auto bytes = std::as_bytes(std::span(values));
    return graph_.add_weight(
        tensor_from_bytes("weight", f32_encoding(), columns, {bytes.begin(), bytes.end()}));
  }

  Operand norm(Operand x, uint32_t columns) {
    return graph_.norm("norm", x, {weight(1, columns)}, {TENON_NORM_RMS, columns, 1e-6F});
  }

  Operand rope(Operand x) {
    return graph_.rope("rope", x, frequencies_, {TENON_ROPE_HALVES, head_dim, 1});
  }

  std::vector<Operand> project(Operand x, std::initializer_list<uint32_t> outputs) {
    std::vector<Affine> products;
    for (const uint32_t rows : outputs) products.push_back({weight(rows, x.columns)});
    return graph_.linear("linear", x, products);
  }

  Operand add_attention(Operand x) {
    const auto qkv =
        project(norm(x, hidden), {heads * head_dim, kv_heads * head_dim, kv_heads * head_dim});
    const Operand normed_queries = norm(qkv[0], head_dim);
    const Operand normed_keys = norm(qkv[1], head_dim);
    const Operand queries = rope(normed_queries);
    const PoolId pool = graph_.add_pool({TENON_STATE_KV_F16, kv_heads, head_dim});
    graph_.kv_write("kv_write", rope(normed_keys), qkv[2], pool);
    const Operand seen = graph_.attention("attention", queries, pool, {heads, 0, 1});
    return graph_.add("add", x, project(seen, {hidden})[0]);
  }

  Operand add_feed_forward(Operand x) {
    const auto both = project(norm(x, hidden), {width, width});
    const Operand gated = graph_.activation("gate", both[0], both[1], {TENON_ACTIVATION_SILU});
    return graph_.add("add", x, project(gated, {hidden})[0]);
  }

  std::minstd_rand random_;
  Graph graph_;
  WeightId frequencies_ = weight(1, head_dim / 2);
  ValueId result_ = 0;
  std::optional<Executor> executor_;
};

TEST(Scaling, ALayerOfFifteenNodesHasFewBarriers) {
  const auto threads = std::make_shared<ThreadPool>(3);
  WideLayers one(1, threads);
  WideLayers two(2, threads);
  const auto barriers = [&](WideLayers& layers, size_t rows) {
    const uint32_t before = requests.barriers;
    layers.run(testing::random_tokens(rows, 1));
    return requests.barriers - before;
  };
  EXPECT_LE(barriers(two, 1) - barriers(one, 1), 7);
  // Each of the four products has one more inside it, after the rows are prepared.
  EXPECT_LE(barriers(two, 9) - barriers(one, 9), 10 + 4);
}

TEST(Scaling, RowsThatAreSplitOrRepeatedKeepTheirBits) {
  const std::vector<TokenId> tokens = testing::random_tokens(15, 1);
  const std::vector<float> expected = WideLayers(2, std::make_shared<ThreadPool>(1)).run(tokens);
  for (const uint32_t threads : {2, 7, 64}) {
    WideLayers layers(2, two_socket_pool(threads));
    std::vector<float> results;
    uint32_t done = 0;
    for (const uint32_t rows : {1, 2, 1, 7, 3, 1}) {
      std::ranges::copy(layers.run(std::span(tokens).subspan(done, rows), done),
                        std::back_inserter(results));
      done += rows;
    }
    EXPECT_TRUE(same_bits(results, expected)) << threads << " threads";
  }
}

TEST(Scaling, SixtyFourThreadsOnTwoSocketsGiveTheBitsOfOne) {
  const auto many = load_backend("cpu-avx2", two_socket_pool(64));
  const std::vector<TokenId> tokens = testing::random_tokens(70, 1);
  for (const auto make :
       {testing::tiny_checkpoint, testing::tiny_moe_checkpoint, testing::tiny_hybrid_checkpoint}) {
    const Checkpoint checkpoint = make("q4_k");
    Model alone(checkpoint, {}, only_on(load_backend("cpu-avx2")));
    Model team(checkpoint, {}, only_on(many));
    const std::vector<float> expected = testing::all_logits(alone, tokens, tokens.size());
    // Each leaves a shorter last step: of one row, and of two.
    for (const size_t chunk : {69, 17}) {
      EXPECT_TRUE(same_bits(testing::all_logits(team, tokens, chunk), expected))
          << checkpoint.config.family << " in chunks of " << chunk;
    }
  }
}

TEST(Scaling, ALongContextThatIsSplitByBlockKeepsItsBits) {
  const Checkpoint checkpoint = testing::tiny_checkpoint("q8_0");
  const std::vector<TokenId> tokens = testing::random_tokens(530, 1);
  // With eviction, a query's leading positions and its window each span two blocks.
  for (const ModelOptions& options :
       {ModelOptions{.context = 530}, {.context = 530, .kv_window = 100, .kv_first = 260}}) {
    Model alone(checkpoint, options, only_on(load_backend("cpu-avx2")));
    Model team(checkpoint, options, only_on(load_backend("cpu-avx2", two_socket_pool(16))));
    const std::vector<float> expected = testing::all_logits(alone, tokens, 265);
    EXPECT_TRUE(same_bits(testing::all_logits(team, tokens, 23), expected));
  }
}

TEST(Scaling, ADecodeStepSplitsItsContextOnceThatHasSeveralBlocks) {
  const auto threads = two_socket_pool(16);
  const Checkpoint checkpoint = testing::tiny_checkpoint("q8_0");
  Model model(checkpoint, {.context = 288}, only_on(watched_cpu(threads)));
  const std::vector<uint32_t> pages{0, 1, 2, 3, 4, 5, 6, 7, 8};
  const auto barriers = [&](uint32_t position, size_t rows) {
    const std::vector<TokenId> tokens = testing::random_tokens(rows, 1);
    const Chunk chunk{tokens, position, in_all_groups(pages), 1};
    const uint32_t before = requests.barriers;
    model.forward({&chunk, 1});
    return requests.barriers - before;
  };
  barriers(0, 255);
  const uint32_t in_one_block = barriers(255, 1);
  // Merging the blocks takes a barrier.
  EXPECT_EQ(barriers(256, 1), in_one_block + checkpoint.config.layers);
}

TEST(Scaling, EachNumaNodeHoldsItsThreadsShareOfTheWeights) {
  const auto threads = two_socket_pool(4);
  requests = {};
  const WideLayers layers(2, threads);
  ASSERT_EQ(requests.placed_bytes.size(), 2);
  // The arena's chunks double, so it asks for up to twice what it holds.
  constexpr uint64_t half = sizeof(float) * 64 * (1536 * 2 + 256 * 2 + 1056 * 3);
  for (const auto& [node, bytes] : requests.placed_bytes) {
    EXPECT_GE(bytes, half * 9 / 10);
    EXPECT_LE(bytes, half * 5 / 2);
  }
}

TEST(Scaling, AThreadHelpsAFewOthersAndThoseOnItsOwnNodeFirst) {
  using Members = std::vector<uint32_t>;
  const auto neighbours = [](const Members& nodes, uint32_t member) {
    return plugin::neighbours_of(
        {.thread_count = static_cast<uint32_t>(nodes.size()), .numa_nodes = nodes.data()}, member);
  };
  EXPECT_EQ(neighbours({0}, 0), Members{});
  EXPECT_EQ(neighbours({0, 0}, 1), Members{0});
  EXPECT_EQ(neighbours({0, 1, 2, 3}, 1), (Members{2, 3}));
  EXPECT_EQ(neighbours({0, 0, 0, 1}, 2), (Members{0, 1, 3}));
  EXPECT_EQ(neighbours(Members(64), 60), (Members{61, 62, 0, 4, 12, 28}));
  const auto threads = two_socket_pool(64);
  const Members nodes(threads->numa_nodes().begin(), threads->numa_nodes().end());
  EXPECT_EQ(neighbours(nodes, 60), (Members{61, 62, 32, 36, 44, 28}));
}

}  // namespace
}  // namespace tenon
