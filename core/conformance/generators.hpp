// Generators of random inputs and weights, which the kit's fixtures share.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "core/conformance/scenario.hpp"
#include "core/conformance/weights.hpp"

namespace tenon::conformance {

/// A kernel may take only whole values, or widths that it has a tile for, so each op has a plain
/// shape as well as a ragged one.
enum class Shape {
  plain,
  ragged,   ///< Odd widths, in slices that are not aligned.
  outputs,  ///< On the output rows, of which a step may have none.
  extreme   ///< With huge, tiny, denormal and zero rows.
};

inline constexpr std::array<std::pair<const char*, Shape>, 4> shapes{
    {{"plain", Shape::plain},
     {"ragged", Shape::ragged},
     {"output_rows", Shape::outputs},
     {"extreme", Shape::extreme}}};

Scenario three_sequences();

/// The same for an op with state. The first two begin with the same page.
Scenario three_histories(uint32_t longest);

/// Each of these adds random data to the scenario.
Operand input(Scenario& s, Shape shape, uint32_t columns, Random& random);
WeightId matrix(Scenario& s, const Encoding& encoding, uint32_t rows, uint32_t columns, Fill fill,
                Random& random);
WeightId vector(Scenario& s, uint32_t columns, float mean, Random& random);

/// Each row's experts: `ranks` different ids below `experts`.
FloatMatrix draw_choices(uint32_t rows, uint32_t ranks, uint32_t experts, Random& random);

/// An expert that leads from `columns` through `width`, and back.
Expert expert(Scenario& s, const Encoding& gate_and_up, const Encoding& down, uint32_t columns,
              uint32_t width, Random& random);

LowRank low_rank(Scenario& s, uint32_t inputs, uint32_t rank, uint32_t outputs, Random& random);

/// For each head of a recurrence, from a slow decay to a fast one.
WeightId decay_rates(Scenario& s, uint32_t heads);

}  // namespace tenon::conformance
