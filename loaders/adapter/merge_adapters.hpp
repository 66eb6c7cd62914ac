#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>

#include "core/merge/delta_merge.hpp"

namespace tenon {

/// Errors are in Frobenius norm, as a share of the exact result's.
struct MergeReport {
  size_t matrices = 0;
  size_t rank = 0;
  double error = 0;
  double worst_error = 0;
  std::string worst_matrix;
};

/// Merges PEFT adapters into a new folder, which appears only once it is whole. A rank of 0 stands
/// for the sum of theirs. `progress` counts matrices, and cancels by throwing.
MergeReport merge_adapters(std::span<const std::filesystem::path> folders, MergeRule rule,
                           const std::filesystem::path& out,
                           const std::function<void(size_t done, size_t total)>& progress);

}  // namespace tenon
