#pragma once

#include <cfenv>
#include <cstdint>

namespace tenon::conformance {

/// Remembers this thread's floating-point mode, and restores it when destroyed.
class SavedFloatMode {
 public:
  SavedFloatMode();
  SavedFloatMode(const SavedFloatMode&) = delete;
  SavedFloatMode& operator=(const SavedFloatMode&) = delete;
  ~SavedFloatMode();

  bool has_changed() const;

 private:
  std::fenv_t saved_{};
  uint64_t controls_;
};

/// Makes this thread round upward and flush denormals to zero.
void enter_odd_float_mode();

}  // namespace tenon::conformance
