#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/graph.hpp"

namespace tenon {

/// A value that the host writes or reads by name. ports.hpp has the common names.
struct Port {
  std::string name;
  ValueId value = 0;
};

/// A part of a model that is run by itself, such as a decoder. Its nodes read only its own inputs
/// and each other's results: the host carries rows from one stage to the next.
struct Stage {
  std::string name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::optional<ValueId> image_input;  ///< Takes the features of its chunks' images.

  /// Null if there is none.
  const Port* find_output(std::string_view port) const;
};

/// A model's computation, as stages. They are consecutive runs of nodes in one graph, so they share
/// its weights and cache pools, and are placed and fitted to memory together.
class Program {
 public:
  /// The nodes that `graph` has, and those that are added to it, belong to the first stage.
  explicit Program(std::string first_stage, Graph graph = {});

  /// The nodes and ports that are added next belong to a new stage.
  StageId begin_stage(std::string name);

  /// Rows that each step of the current stage must be given.
  Operand add_input(std::string_view name, uint32_t columns, RowSet rows = RowSet::all);

  /// Lets the chunks of the current stage have images, with this many columns of features.
  Operand add_image_input(uint32_t columns);

  /// Rows that each step of the current stage gives.
  void add_output(std::string_view name, ValueId value);

  Graph& graph() { return graph_; }
  const Graph& graph() const { return graph_; }
  std::span<const Stage> stages() const { return stages_; }

  /// False if a row attends to all later rows, as in an encoder. A sequence must then be computed
  /// in one chunk, and has no prefix to reuse.
  bool is_causal(StageId stage) const;

  /// Whether its steps need page tables.
  bool has_cache(StageId stage) const;

  /// Fails if a stage has no nodes, or reads a value that another computes.
  void check() const;

 private:
  Graph graph_;
  std::vector<Stage> stages_;
};

}  // namespace tenon
