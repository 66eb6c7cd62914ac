#include "loaders/plugins/machine.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#include <fmt/format.h>

#include "core/support/text.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__aarch64__)
#include <fstream>

#include <sys/auxv.h>
#else
#error "Tenon can detect the CPU features of x86-64 and AArch64 only"
#endif

namespace tenon {
namespace {

/// The kernel, the compilers and CMake each spell these their own way: sse4_1 and sse4.1.
std::string normalized(std::string_view name) {
  std::string plain = lower_case(name);
  std::erase_if(plain, [](char c) { return (c < 'a' || c > 'z') && (c < '0' || c > '9'); });
  static constexpr std::array<std::array<std::string_view, 2>, 7> aliases{{{"amd64", "x8664"},
                                                                           {"arm64", "aarch64"},
                                                                           {"sse3", "pni"},
                                                                           {"bmi", "bmi1"},
                                                                           {"neon", "asimd"},
                                                                           {"fp16", "asimdhp"},
                                                                           {"dotprod", "asimddp"}}};
  for (const auto& [alias, meaning] : aliases) {
    if (plain == alias) return std::string(meaning);
  }
  return plain;
}

#if defined(__x86_64__)

enum Register { eax, ebx, ecx, edx };
using Registers = std::array<uint32_t, 4>;

/// All zeros for a leaf that the CPU does not have.
Registers cpuid(uint32_t leaf, uint32_t subleaf = 0) {
  Registers out{};
  __get_cpuid_count(leaf, subleaf, &out[eax], &out[ebx], &out[ecx], &out[edx]);
  return out;
}

bool has_bit(uint32_t word, int bit) { return (word >> bit & 1) != 0; }

/// XCR0: the registers that the operating system saves when it switches threads.
uint32_t saved_state(const Registers& basic) {
  constexpr int os_uses_xsave = 27;
  if (!has_bit(basic[ecx], os_uses_xsave)) return 0;
  uint32_t low = 0;
  asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

Machine detect() {
  const Registers vendor = cpuid(0);
  const Registers basic = cpuid(1);
  const Registers extended = cpuid(7);
  const Registers newer = extended[eax] >= 1 ? cpuid(7, 1) : Registers{};
  const uint32_t state = saved_state(basic);
  const bool ymm = (state & 0x06) == 0x06;
  const bool zmm = (state & 0xE6) == 0xE6;
  const bool tmm = (state & 0x60000) == 0x60000;
  return {"x86_64",
          fmt::format("{:x} {:x}", vendor[ebx], basic[eax]),
          {
              {"sse2", has_bit(basic[edx], 26)},
              {"pni", has_bit(basic[ecx], 0)},
              {"ssse3", has_bit(basic[ecx], 9)},
              {"sse4_1", has_bit(basic[ecx], 19)},
              {"sse4_2", has_bit(basic[ecx], 20)},
              {"popcnt", has_bit(basic[ecx], 23)},
              {"bmi1", has_bit(extended[ebx], 3)},
              {"bmi2", has_bit(extended[ebx], 8)},
              {"gfni", has_bit(extended[ecx], 8)},
              {"avx", ymm && has_bit(basic[ecx], 28)},
              {"fma", ymm && has_bit(basic[ecx], 12)},
              {"f16c", ymm && has_bit(basic[ecx], 29)},
              {"avx2", ymm && has_bit(extended[ebx], 5)},
              {"avx_vnni", ymm && has_bit(newer[eax], 4)},
              {"avx512f", zmm && has_bit(extended[ebx], 16)},
              {"avx512dq", zmm && has_bit(extended[ebx], 17)},
              {"avx512cd", zmm && has_bit(extended[ebx], 28)},
              {"avx512bw", zmm && has_bit(extended[ebx], 30)},
              {"avx512vl", zmm && has_bit(extended[ebx], 31)},
              {"avx512vbmi", zmm && has_bit(extended[ecx], 1)},
              {"avx512_vbmi2", zmm && has_bit(extended[ecx], 6)},
              {"avx512_vnni", zmm && has_bit(extended[ecx], 11)},
              {"avx512_bf16", zmm && has_bit(newer[eax], 5)},
              {"avx512_fp16", zmm && has_bit(extended[edx], 23)},
              {"amx_tile", tmm && has_bit(extended[edx], 24)},
              {"amx_int8", tmm && has_bit(extended[edx], 25)},
          }};
}

#elif defined(__APPLE__)

uint32_t system_number(const char* name) {
  uint32_t number = 0;
  size_t size = sizeof number;
  return sysctlbyname(name, &number, &size, nullptr, 0) == 0 ? number : 0;
}

Machine detect() {
  return {"aarch64",
          fmt::format("{:x}", system_number("hw.cpufamily")),
          {
              {"asimd", true},
              {"asimdhp", system_number("hw.optional.arm.FEAT_FP16") != 0},
              {"asimddp", system_number("hw.optional.arm.FEAT_DotProd") != 0},
              {"sve", false},
              {"sve2", false},
              {"i8mm", system_number("hw.optional.arm.FEAT_I8MM") != 0},
              {"bf16", system_number("hw.optional.arm.FEAT_BF16") != 0},
          }};
}

#else

/// Linux reports only what it supports itself.
Machine detect() {
  const auto first = getauxval(AT_HWCAP);
  const auto second = getauxval(AT_HWCAP2);
  std::string model;
  std::ifstream("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1") >> model;
  return {"aarch64",
          model,
          {
              {"asimd", (first & HWCAP_ASIMD) != 0},
              {"asimdhp", (first & HWCAP_ASIMDHP) != 0},
              {"asimddp", (first & HWCAP_ASIMDDP) != 0},
              {"sve", (first & HWCAP_SVE) != 0},
              {"sve2", (second & HWCAP2_SVE2) != 0},
              {"i8mm", (second & HWCAP2_I8MM) != 0},
              {"bf16", (second & HWCAP2_BF16) != 0},
          }};
}

#endif

}  // namespace

Machine this_machine() { return detect(); }

std::string Machine::refusal(const Manifest& manifest) const {
  if (normalized(manifest.architecture) != normalized(architecture)) {
    return fmt::format("it is built for {}, but this machine is {}", manifest.architecture,
                       architecture);
  }
  std::vector<std::string_view> lacking;
  for (const std::string& name : manifest.cpu_features) {
    const auto known = std::ranges::find(features, normalized(name),
                                         [](const Feature& each) { return normalized(each.name); });
    if (known == features.end()) {
      return fmt::format("it needs the CPU feature {}, which this host cannot detect", name);
    }
    if (!known->usable) lacking.push_back(name);
  }
  if (lacking.empty()) return "";
  return fmt::format("it needs {}, which this CPU or its operating system lacks",
                     fmt::join(lacking, ", "));
}

}  // namespace tenon
