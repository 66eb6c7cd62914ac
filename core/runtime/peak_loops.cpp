// The host is compiled for the baseline instruction set. So each loop is assembly, which needs no
// compiler flag and cannot be optimized away, and runs only if the processor has its instructions.

#include "core/runtime/peak_loops.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#elif !defined(__aarch64__)
#include "core/support/error.hpp"
#endif

/// Sums that do not depend on each other hide the latency of an instruction.
#define TENON_FOR_EACH(numbers, instructions) ".irp n," numbers "\n" instructions "\n.endr\n"

namespace tenon {
namespace {

constexpr size_t cache_line = 64;

template <class ReadLine>
void read_lines(const std::byte* data, size_t bytes, size_t streams, const ReadLine& read_line) {
  const size_t each = bytes / streams;
  for (size_t at = 0; at < each; at += cache_line) {
    for (size_t stream = 0; stream < streams; ++stream) read_line(data + stream * each + at);
  }
}

}  // namespace

#if defined(__x86_64__)

#define TENON_SUMS "0,1,2,3,4,5,6,7,8,9,10,11"
#define TENON_CLEAR TENON_FOR_EACH(TENON_SUMS ",13,14,15", "pxor %%xmm\\n, %%xmm\\n")
#define TENON_REPEAT(instructions) \
  "1:\n" TENON_FOR_EACH(TENON_SUMS, instructions) "dec %0\njnz 1b\n"

/// The registers start at zero, since stray denormals would slow the arithmetic.
#define TENON_LOOP(instructions, ending)                                                           \
  [](uint32_t rounds) {                                                                            \
    asm volatile(TENON_CLEAR TENON_REPEAT(instructions) ending "\n"                                \
                 : "+r"(rounds)                                                                    \
                 :                                                                                 \
                 : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", \
                   "xmm10", "xmm11", "xmm13", "xmm14", "xmm15", "cc");                             \
  }
#define TENON_AVX_LOOP(instructions) TENON_LOOP(instructions, "vzeroupper")

namespace {

constexpr double sums = 12;

bool has_avx_vnni() {
  unsigned a = 0, b = 0, c = 0, d = 0;
  return __builtin_cpu_supports("avx2") && __get_cpuid_count(7, 1, &a, &b, &c, &d) != 0 &&
         (a & bit_AVXVNNI) != 0;
}

}  // namespace

MultiplyLoop int8_peak_loop() {
  if (__builtin_cpu_supports("avx512vnni")) {
    return {TENON_AVX_LOOP("vpdpbusd %%zmm14, %%zmm15, %%zmm\\n"), sums * 64};
  }
  if (__builtin_cpu_supports("avx512bw")) {
    return {TENON_AVX_LOOP("vpmaddubsw %%zmm14, %%zmm15, %%zmm13\n"
                           "vpaddw %%zmm13, %%zmm\\n, %%zmm\\n"),
            sums * 64};
  }
  if (has_avx_vnni()) {
    return {TENON_AVX_LOOP("%{vex%} vpdpbusd %%ymm14, %%ymm15, %%ymm\\n"), sums * 32};
  }
  if (__builtin_cpu_supports("avx2")) {
    return {TENON_AVX_LOOP("vpmaddubsw %%ymm14, %%ymm15, %%ymm13\n"
                           "vpaddw %%ymm13, %%ymm\\n, %%ymm\\n"),
            sums * 32};
  }
  return {TENON_LOOP("movdqa %%xmm15, %%xmm13\npmaddwd %%xmm14, %%xmm13\n"
                     "paddd %%xmm13, %%xmm\\n",
                     ""),
          sums * 8};
}

MultiplyLoop f32_peak_loop() {
  if (__builtin_cpu_supports("avx512f")) {
    return {TENON_AVX_LOOP("vfmadd231ps %%zmm14, %%zmm15, %%zmm\\n"), sums * 16};
  }
  if (__builtin_cpu_supports("fma")) {
    return {TENON_AVX_LOOP("vfmadd231ps %%ymm14, %%ymm15, %%ymm\\n"), sums * 8};
  }
  return {TENON_LOOP("movaps %%xmm15, %%xmm13\nmulps %%xmm14, %%xmm13\n"
                     "addps %%xmm13, %%xmm\\n",
                     ""),
          sums * 4};
}

void read_at_peak(const std::byte* data, size_t bytes, size_t streams) {
  if (__builtin_cpu_supports("avx")) {
    read_lines(data, bytes, streams, [](const std::byte* line) {
      asm volatile("vmovdqa (%0), %%ymm0\nvmovdqa 32(%0), %%ymm0" : : "r"(line) : "xmm0");
    });
    asm volatile("vzeroupper");
    return;
  }
  read_lines(data, bytes, streams, [](const std::byte* line) {
    asm volatile(TENON_FOR_EACH("0,16,32,48", "movdqa \\n(%0), %%xmm0") : : "r"(line) : "xmm0");
  });
}

#elif defined(__aarch64__)

#define TENON_SUMS "2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25"
#define TENON_CLEAR TENON_FOR_EACH("0,1," TENON_SUMS, "movi v\\n\\().16b, #0")
#define TENON_REPEAT(instructions) \
  "1:\n" TENON_FOR_EACH(TENON_SUMS, instructions) "subs %w0, %w0, #1\nb.ne 1b"

#define TENON_LOOP(instructions)                                                               \
  [](uint32_t rounds) {                                                                        \
    asm volatile(TENON_CLEAR TENON_REPEAT(instructions)                                        \
                 : "+r"(rounds)                                                                \
                 :                                                                             \
                 : "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v16", "v17", "v18", "v19", \
                   "v20", "v21", "v22", "v23", "v24", "v25", "cc");                            \
  }

constexpr double sums = 16;

MultiplyLoop int8_peak_loop() {
#ifdef __APPLE__
  const bool has_dot_product = true;
#else
  const bool has_dot_product = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  // `sdot vN.4s, v0.16b, v1.16b`, as a number, since the assembler is not told of the extension.
  if (has_dot_product) {
    return {TENON_LOOP(".inst 0x4e819400 + \\n"), sums * 16};
  }
  return {TENON_LOOP("smlal v\\n\\().8h, v0.8b, v1.8b"), sums * 8};
}

MultiplyLoop f32_peak_loop() { return {TENON_LOOP("fmla v\\n\\().4s, v0.4s, v1.4s"), sums * 4}; }

void read_at_peak(const std::byte* data, size_t bytes, size_t streams) {
  read_lines(data, bytes, streams, [](const std::byte* line) {
    asm volatile("ldp q0, q1, [%0]\nldp q0, q1, [%0, #32]" : : "r"(line) : "v0", "v1");
  });
}

#else

MultiplyLoop int8_peak_loop() {
  fail(ErrorKind::unsupported, "ceilings are measured only on x86-64 and AArch64");
}

MultiplyLoop f32_peak_loop() { return int8_peak_loop(); }

void read_at_peak(const std::byte* data, size_t bytes, size_t streams) {
  read_lines(data, bytes, streams, [](const volatile std::byte* line) { (void)*line; });
}

#endif

}  // namespace tenon
