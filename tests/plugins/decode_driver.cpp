// decode_driver BACKEND ENCODING COLUMNS: reads encoded rows from stdin, has the backend pack them
// and look each one up, and writes them to stdout as f32.

#include <iostream>
#include <iterator>
#include <numeric>
#include <string>

#include "core/runtime/executor.hpp"
#include "tests/support/test_backends.hpp"

int main(int argc, char** argv) {
  using namespace tenon;
  if (argc != 4 || find_encoding(argv[2]) == nullptr) return 2;
  const std::string input(std::istreambuf_iterator<char>(std::cin), {});
  const auto bytes = std::as_bytes(std::span(input));
  const Tensor table = tensor_from_bytes("table", *find_encoding(argv[2]), std::stoul(argv[3]),
                                         {bytes.begin(), bytes.end()});

  Graph graph;
  const Operand rows = graph.embed("rows", graph.add_weight(table), {TENON_EMBED_BY_TOKEN});
  graph.keep(rows.value);
  const tenon_limits limits{sizeof(tenon_limits), table.rows, 1, 1, table.rows};
  Placement placement = place(graph, testing::only_on(testing::load_backend(argv[1])), limits);
  Executor executor(std::move(graph), std::move(placement), limits);

  std::vector<TokenId> tokens(table.rows);
  std::iota(tokens.begin(), tokens.end(), 0);
  const std::vector<uint32_t> pages(pages_for(table.rows));
  executor.reserve_pages(0, 1);
  executor.run(std::vector<Chunk>{{tokens, 0, in_all_groups(pages)}});
  const auto decoded = std::as_bytes(executor.host_value(rows.value));
  std::cout.write(reinterpret_cast<const char*>(decoded.data()), std::ssize(decoded));
}
