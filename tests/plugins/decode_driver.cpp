// decode_driver BACKEND packed|mapped ENCODING COLUMNS [GROUP SCALES]: reads encoded rows from
// stdin, has the backend load them and look each one up, and writes them to stdout as f32.

#include <iostream>
#include <iterator>
#include <numeric>
#include <string>

#include "core/runtime/executor.hpp"
#include "tests/support/test_backends.hpp"

int main(int argc, char** argv) {
  using namespace tenon;
  if ((argc != 5 && argc != 7) || find_encoding(argv[3]) == nullptr) return 2;
  const auto mode = std::string(argv[2]) == "mapped" ? WeightMode::mapped : WeightMode::packed;
  Grouping grouping;
  if (argc == 7) grouping = {static_cast<uint32_t>(std::stoul(argv[5])), find_encoding(argv[6])};
  const std::string input(std::istreambuf_iterator<char>(std::cin), {});
  const auto bytes = std::as_bytes(std::span(input));
  const Tensor table = tensor_from_bytes("table", *find_encoding(argv[3]), std::stoul(argv[4]),
                                         {bytes.begin(), bytes.end()}, grouping);

  Graph graph;
  const Operand rows = graph.embed("rows", graph.add_weight(table), {TENON_EMBED_BY_TOKEN});
  graph.keep(rows.value);
  const tenon_limits limits{sizeof(tenon_limits), table.rows, 1, 1, table.rows};
  Placement placement = place(graph, testing::only_on(testing::load_backend(argv[1])), limits);
  Executor executor(Program("test", std::move(graph)), std::move(placement), limits, {}, mode);

  std::vector<TokenId> tokens(table.rows);
  std::iota(tokens.begin(), tokens.end(), 0);
  const std::vector<uint32_t> pages(pages_for(table.rows));
  executor.reserve_pages(0, 1);
  const Chunk chunk{tokens, 0, in_all_groups(pages)};
  executor.wait(executor.submit(0, {{&chunk, 1}}));
  const auto decoded = std::as_bytes(executor.host_value(rows.value));
  std::cout.write(reinterpret_cast<const char*>(decoded.data()), std::ssize(decoded));
}
