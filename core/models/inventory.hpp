#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/models/checkpoint.hpp"
#include "core/models/matrix.hpp"

namespace tenon {

enum class Bias { optional, required };

/// Hands out a checkpoint's tensors by their role in the current layer. Checks each against the
/// shape that the config implies, and keeps track of the unused ones.
class Inventory {
 public:
  struct Part {
    std::string_view role;
    uint32_t outputs;
  };

  explicit Inventory(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  void enter_layer(std::optional<uint32_t> layer) { layer_ = layer; }

  bool has(std::string_view role) const;

  /// For a matrix whose height only the file tells. 0 if it is absent.
  uint32_t rows_of(std::string_view role) const;

  const Tensor& weight(std::string_view role, uint32_t rows, uint32_t columns);
  std::optional<Tensor> bias(std::string_view role, uint32_t columns, Bias need, uint32_t rows = 1);

  /// A single number beside a matrix, by the ending of its key: "input_min".
  std::optional<float> scalar(std::string_view role, std::string_view ending);

  /// The `count` matrices of a stack, each with its scale. No adapter applies to them.
  std::vector<Matrix> stack(std::string_view role, uint32_t count, uint32_t outputs,
                            uint32_t inputs, Bias need = Bias::optional);

  /// A linear layer, with its LoRA adapters. If `tied_to` is given, that role supplies the weight.
  Matrix matrix(std::string_view role, uint32_t outputs, uint32_t inputs,
                Bias need = Bias::optional, std::string_view tied_to = {});

  /// Matrices on one input, which the file holds each under its own role or fused as `joined`.
  std::vector<Matrix> matrices(std::string_view joined, std::span<const Part> parts,
                               uint32_t inputs, Bias need = Bias::optional);

  /// Lets the file and its adapters hold tensors of this role, for which the model has no use.
  void ignore(std::string_view role);

  /// Fails for a tensor, or an adapter's target, that no layer has used.
  void expect_all_used() const;

 private:
  std::string path(std::string_view role) const;
  const Tensor& tensor(const std::string& key, uint64_t rows, uint32_t columns);
  std::vector<float> scales(std::string_view role, uint32_t count);
  void attach_scale(Matrix& matrix);
  void attach_adapters(Matrix& matrix);

  const Checkpoint& checkpoint_;
  std::optional<uint32_t> layer_;
  std::set<std::string> used_;
  std::set<const Adapter::Factors*> used_factors_;
};

}  // namespace tenon
