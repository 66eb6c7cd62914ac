// The only file that includes Eigen, which is slow to compile.

#include "core/merge/delta_merge.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

#include <Eigen/Eigenvalues>
#include <Eigen/QR>

namespace tenon {
namespace {

using Eigen::Index;
using Matrix = Eigen::MatrixXd;
using Stored = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// The rows of a dense delta that are materialized at a time.
constexpr Index slab_rows = 256;

Matrix product(const Matrix& a, const Matrix& b) { return a * b; }

struct LowRankMatrix {
  Matrix up;
  Matrix down;

  Matrix slab(Index first) const {
    return product(up.middleRows(first, std::min(slab_rows, up.rows() - first)), down);
  }
};

LowRankMatrix factors_of(const Delta& delta) {
  const auto rank = static_cast<Index>(delta.rank);
  return {Stored::Map(delta.up.data(), std::ssize(delta.up) / rank, rank).cast<double>(),
          Stored::Map(delta.down.data(), rank, std::ssize(delta.down) / rank).cast<double>()};
}

/// The Frobenius inner product of two deltas, without materializing either.
double dot(const LowRankMatrix& a, const LowRankMatrix& b) {
  return product(a.up.transpose(), b.up).cwiseProduct(product(a.down, b.down.transpose())).sum();
}

std::vector<double> slerp_weights(const LowRankMatrix& a, const LowRankMatrix& b, double t) {
  const double lengths = std::sqrt(dot(a, a) * dot(b, b));
  const double cosine = lengths > 0 ? dot(a, b) / lengths : 1;
  if (std::abs(cosine) > 1 - 1e-9)
    return {1 - t, t};  // Nearly collinear: fall back to linear interpolation.
  const double angle = std::acos(cosine);
  return {std::sin((1 - t) * angle) / std::sin(angle), std::sin(t * angle) / std::sin(angle)};
}

/// The exact weighted sum, by concatenating the factors along the rank.
LowRankMatrix concatenated(std::span<const LowRankMatrix> parts, std::span<const double> weights) {
  Index rank = 0;
  for (const LowRankMatrix& part : parts) rank += part.down.rows();
  LowRankMatrix sum{Matrix(parts[0].up.rows(), rank), Matrix(rank, parts[0].down.cols())};
  for (size_t i = 0, first = 0; i < parts.size(); first += parts[i++].down.rows()) {
    sum.up.middleCols(first, parts[i].down.rows()) = weights[i] * parts[i].up;
    sum.down.middleRows(first, parts[i].down.rows()) = parts[i].down;
  }
  return sum;
}

/// TIES trimming: the least magnitude among the largest `density` of a delta's entries.
float trim_threshold(const LowRankMatrix& delta, double density) {
  std::vector<float> sizes;
  sizes.reserve(delta.up.rows() * delta.down.cols());
  for (Index first = 0; first < delta.up.rows(); first += slab_rows) {
    const Matrix slab = delta.slab(first);
    for (const double value : std::span(slab.data(), slab.size()))
      sizes.push_back(static_cast<float>(std::abs(value)));
  }
  const auto last =
      sizes.begin() + std::max<ptrdiff_t>(1, static_cast<ptrdiff_t>(density * sizes.size())) - 1;
  std::ranges::nth_element(sizes, last, std::greater());
  return *last;
}

/// TIES sign election and disjoint merge: the weighted mean of the values with the sign of their
/// sum.
double elect_and_merge(std::span<const double> values, std::span<const double> weights) {
  double total = 0;
  for (const double value : values) total += value;
  double sum = 0;
  int count = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (total >= 0 ? values[i] <= 0 : values[i] >= 0) continue;
    sum += weights[i] * values[i];
    ++count;
  }
  return sum / std::max(count, 1);
}

Matrix ties(std::span<const LowRankMatrix> parts, const MergeRule& rule) {
  std::vector<float> thresholds;
  for (const LowRankMatrix& part : parts) thresholds.push_back(trim_threshold(part, rule.density));
  Matrix merged(parts[0].up.rows(), parts[0].down.cols());
  std::vector<double> values(parts.size());
  for (Index first = 0; first < merged.rows(); first += slab_rows) {
    std::vector<Matrix> slabs;
    for (const LowRankMatrix& part : parts) slabs.push_back(part.slab(first));
    for (Index at = 0; at < slabs[0].size(); ++at) {
      for (size_t i = 0; i < parts.size(); ++i)
        values[i] = static_cast<float>(std::abs(slabs[i](at))) >= thresholds[i] ? slabs[i](at) : 0;
      merged(first + at % slabs[0].rows(), at / slabs[0].rows()) =
          elect_and_merge(values, rule.weights);
    }
  }
  return merged;
}

Matrix orthonormal(const Matrix& columns) {
  return Eigen::HouseholderQR<Matrix>(columns).householderQ() *
         Matrix::Identity(columns.rows(), std::min(columns.rows(), columns.cols()));
}

/// A randomized range finder: approximates the leading singular vectors by subspace iteration.
Matrix leading_basis(const Matrix& matrix, Index rank) {
  constexpr int rounds = 4;
  std::mt19937
      random;  // NOLINT(bugprone-random-generator-seed): the same merge gives the same file.
  Matrix start(matrix.cols(), std::min({2 * rank + 16, matrix.rows(), matrix.cols()}));
  for (double& value : std::span(start.data(), start.size())) value = random() * 0x1p-31 - 1;
  Matrix basis = orthonormal(product(matrix, start));
  for (int round = 0; round < rounds; ++round)
    basis = orthonormal(product(matrix, product(basis.transpose(), matrix).transpose()));
  return basis;
}

/// Truncated SVD: the best factors of that rank for `basis * coordinates`, with an orthonormal
/// basis.
LowRankMatrix truncated_svd(const Matrix& basis, const Matrix& coordinates, Index rank) {
  const Eigen::SelfAdjointEigenSolver<Matrix> solver(product(coordinates, coordinates.transpose()));
  const Matrix directions = solver.eigenvectors().rightCols(std::min(rank, basis.cols()));
  return {product(basis, directions), product(directions.transpose(), coordinates)};
}

/// Converts factors to f32, padded with zeros to the rank.
Delta stored(const LowRankMatrix& factors, Index rank) {
  Delta delta{static_cast<size_t>(rank), std::vector<float>(factors.up.rows() * rank),
              std::vector<float>(rank * factors.down.cols())};
  Stored::Map(delta.up.data(), factors.up.rows(), rank).leftCols(factors.up.cols()) =
      factors.up.cast<float>();
  Stored::Map(delta.down.data(), rank, factors.down.cols()).topRows(factors.down.rows()) =
      factors.down.cast<float>();
  return delta;
}

/// `kept` is an orthogonal projection of the exact result, so the error is a difference of norms.
MergedDelta result_of(const LowRankMatrix& kept, double squared_norm, Index rank) {
  return {stored(kept, rank), squared_norm, std::max(squared_norm - dot(kept, kept), 0.0)};
}

}  // namespace

MergedDelta merge_deltas(std::span<const Delta> deltas, const MergeRule& rule) {
  const auto rank = static_cast<Index>(rule.rank);
  std::vector<LowRankMatrix> parts;
  for (const Delta& delta : deltas) parts.push_back(factors_of(delta));
  if (rule.method == MergeRule::Method::ties) {
    const Matrix merged = ties(parts, rule);
    const Matrix basis = leading_basis(merged, rank);
    return result_of(truncated_svd(basis, product(basis.transpose(), merged), rank),
                     merged.squaredNorm(), rank);
  }
  const LowRankMatrix sum =
      concatenated(parts, rule.method == MergeRule::Method::slerp
                              ? slerp_weights(parts[0], parts[1], rule.weights[1])
                              : rule.weights);
  if (sum.down.rows() <= rank) return result_of(sum, dot(sum, sum), rank);
  const Matrix basis = orthonormal(sum.up);
  return result_of(
      truncated_svd(basis, product(product(basis.transpose(), sum.up), sum.down), rank),
      dot(sum, sum), rank);
}

}  // namespace tenon
