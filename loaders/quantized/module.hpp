#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/graph/tensor.hpp"
#include "loaders/files/stored_tensor.hpp"

namespace tenon {

/// The tensors whose names differ only in their last part: "X.qweight", "X.scales", "X.bias".
class Module {
 public:
  /// `prefix` ends with its dot.
  explicit Module(std::string prefix) : prefix_(std::move(prefix)) {}

  const StoredTensor* find(std::string_view part) const;

  /// Removes a tensor from the module.
  std::optional<StoredTensor> take_if_present(std::string_view part);
  StoredTensor take(std::string_view part);

  /// Adds a converted matrix, and names it. With several leading sizes, it is a stack of matrices.
  void put(std::string_view part, Tensor matrix, std::vector<uint64_t> leading_sizes);

  std::vector<StoredTensor> tensors;

 private:
  std::string prefix_;
  std::shared_ptr<const File> file_;  ///< Of the last tensor taken, for messages.
};

/// Fails as invalid. `fault` follows the tensor's name, type and shape.
[[noreturn]] void fail_tensor(const StoredTensor& tensor, std::string_view fault);

void expect_type(const StoredTensor& tensor, std::initializer_list<std::string_view> types);
void expect_shape(const StoredTensor& tensor, const std::vector<uint64_t>& shape);

/// The rows and columns of a tensor that must be a matrix.
std::pair<uint32_t, uint32_t> matrix_shape(const StoredTensor& tensor);

/// `size` as a matrix's rows or columns, which `tensor` gave.
uint32_t checked_size(uint64_t size, const StoredTensor& tensor);

/// The values of an I32 or I64 vector of that length.
std::vector<int64_t> read_integers(const StoredTensor& tensor, uint64_t length);

inline uint64_t divide_up(uint64_t count, uint64_t each) { return (count + each - 1) / each; }

}  // namespace tenon
