#include "core/conformance/float_mode.hpp"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace tenon::conformance {
namespace {

#if defined(__x86_64__)

uint64_t read_controls() {
  constexpr unsigned status_flags = 0x3f;
  return (_mm_getcsr() & ~status_flags) | static_cast<uint64_t>(std::fegetround()) << 32;
}

void flush_denormals() {
  constexpr unsigned inputs_and_results = 0x8040;
  _mm_setcsr(_mm_getcsr() | inputs_and_results);
}

#elif defined(__aarch64__)

uint64_t read_controls() {
  uint64_t controls = 0;
  asm volatile("mrs %0, fpcr" : "=r"(controls));
  return controls;
}

void flush_denormals() { asm volatile("msr fpcr, %0" : : "r"(read_controls() | 1U << 24)); }

#else

// Standard C++ can set only the rounding mode.
uint64_t read_controls() { return static_cast<uint64_t>(std::fegetround()); }
void flush_denormals() {}

#endif

}  // namespace

SavedFloatMode::SavedFloatMode() : controls_(read_controls()) { std::fegetenv(&saved_); }

SavedFloatMode::~SavedFloatMode() { std::fesetenv(&saved_); }

bool SavedFloatMode::has_changed() const { return read_controls() != controls_; }

void enter_odd_float_mode() {
  std::fesetround(FE_UPWARD);
  flush_denormals();
}

}  // namespace tenon::conformance
