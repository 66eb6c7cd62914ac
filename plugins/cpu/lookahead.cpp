#include "lookahead.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace tenon::cpu {
namespace {

bool is_zen_5_or_later() {
#ifdef __x86_64__
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  if (__get_cpuid(0, &eax, &ebx, &ecx, &edx) == 0 || ebx != signature_AMD_ebx) return false;
  __get_cpuid(1, &eax, &ebx, &ecx, &edx);
  const unsigned family = (eax >> 8 & 0xf) + (eax >> 20 & 0xff);
  return family >= 0x1a;
#else
  return false;
#endif
}

}  // namespace

bool reads_fastest_in_order() {
  static const bool answer = is_zen_5_or_later();  // A virtual machine makes the question slow.
  return answer;
}

}  // namespace tenon::cpu
