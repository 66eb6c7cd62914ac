#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <tenon/abi/backend.h>

#include "core/runtime/backend.hpp"
#include "core/support/log.hpp"

namespace tenon {

inline constexpr uint64_t default_kit_seed = 1;

struct KitOptions {
  BackendOptions plugin_options;
  uint32_t device = 0;  ///< Which of the plugin's devices.

  /// Runs only the cases with this name, or whose name goes on from it with a '/'. Empty runs all.
  std::string filter;

  /// A case's data depends on this and on its name alone, so the two repeat a failure.
  uint64_t seed = default_kit_seed;

  /// Told each case's name before it runs, which is the only trace that a crash leaves.
  std::function<void(std::string_view name)> on_start;
};

struct CaseResult {
  enum class Verdict { passed, failed, refused };

  std::string name;  ///< "linear/q4_k/ragged/accuracy". Needs no quoting in a shell.
  std::string op;    ///< The name's first part: an op, "fused" or "abi".
  Verdict outcome = Verdict::passed;
  std::string detail;  ///< What went wrong, or why the plugin refused.
};

struct KitReport {
  struct OpSummary {
    std::string op;
    size_t passed = 0;
    size_t failed = 0;
    size_t refused = 0;
  };

  std::vector<CaseResult> cases;

  /// In the order that the ops ran.
  std::vector<OpSummary> by_op() const;

  /// False if a case failed, and also if none passed.
  bool passed() const;
};

/// The conformance kit: tests a plugin against the reference and against the ABI's contract. It
/// makes its own instances of both, on thread pools of its own.
///
/// What the plugin gets wrong is in the report. It throws only if either plugin does not start, or
/// if the options name no device or no case.
KitReport run_conformance_kit(const tenon_backend& plugin, const tenon_backend& reference,
                              const KitOptions& options = {}, const Log& log = {});

}  // namespace tenon
