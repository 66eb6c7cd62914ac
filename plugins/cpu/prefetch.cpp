#include "prefetch.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace tenon::cpu {
namespace {

ReadPattern pattern_for_this_cpu() {
#ifdef __x86_64__
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  if (__get_cpuid(0, &eax, &ebx, &ecx, &edx) != 0 && ebx == signature_AMD_ebx) {
    __get_cpuid(1, &eax, &ebx, &ecx, &edx);
    const unsigned family = (eax >> 8 & 0xf) + (eax >> 20 & 0xff);
    const unsigned extended_model = eax >> 16 & 0xf;
    const bool is_zen_5_or_later = family >= 0x1a;
    // The other models of its family are Zen 3.
    const bool is_zen_4 = family == 0x19 && (extended_model == 1 || extended_model >= 6);
    if (is_zen_5_or_later) return ReadPattern::in_order;
    if (is_zen_4) return ReadPattern::short_runs;
  }
#endif
  return ReadPattern::long_runs;
}

}  // namespace

ReadPattern read_pattern() {
  static const ReadPattern answer = pattern_for_this_cpu();  // Asking is slow in a virtual machine.
  return answer;
}

}  // namespace tenon::cpu
