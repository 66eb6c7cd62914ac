// The kernels' dialect in CUDA. docs/development.md defines each part.
#pragma once

#include <cstdint>

#include <cuda_fp16.h>

#define TENON_DEVICE __device__ __forceinline__
#define TENON_EVERYWHERE __host__ __device__ __forceinline__ constexpr
#define TENON_CONSTANT constexpr
#define TENON_GLOBAL
#define TENON_SHARED
#define TENON_LOCAL
#define TENON_UNROLL _Pragma("unroll")
#define TENON_ROLLED _Pragma("unroll 1")
#define TENON_HAS_TENSOR_CORES (__CUDA_ARCH__ >= 800)

#define TENON_ENTRY(Name, threads)                                                         \
  extern "C" __global__ void __launch_bounds__(tenon::gpu::threads, 2)                     \
      tenon_##Name(const tenon::gpu::Name arguments) {                                     \
    TENON_DECLARE_SHARED(tenon::gpu::Shared<tenon::gpu::Name>, shared);                    \
    tenon::gpu::run(arguments, {blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x}, shared); \
  }

namespace tenon::gpu {

using Chunk = uint4;

TENON_DEVICE uint32_t bits_of(float x) { return __float_as_uint(x); }
TENON_DEVICE float float_of(uint32_t bits) { return __uint_as_float(bits); }
TENON_DEVICE float from_f16(uint32_t bits) { return __half2float(__ushort_as_half(bits)); }
TENON_DEVICE uint32_t to_f16(float x) { return __half_as_ushort(__float2half_rn(x)); }

TENON_DEVICE float fma(float a, float b, float c) { return __fmaf_rn(a, b, c); }
TENON_DEVICE float sqrt(float x) { return __fsqrt_rn(x); }
TENON_DEVICE float rint(float x) { return rintf(x); }

TENON_DEVICE int32_t dot4(uint32_t a, uint32_t b, int32_t sum) {
  return __dp4a(int32_t(a), int32_t(b), sum);
}

/// prmt takes its selectors in nibbles.
TENON_DEVICE uint32_t select_bytes(uint32_t low, uint32_t high, uint32_t selectors) {
  return __byte_perm(low, high, __byte_perm(selectors | selectors >> 4, 0, 0x4420));
}

TENON_DEVICE void barrier() { __syncthreads(); }
TENON_DEVICE uint32_t shuffle_xor(uint32_t x, uint32_t distance) {
  return __shfl_xor_sync(0xffffffff, x, int32_t(distance));
}

#ifndef TENON_GPU_EMULATED
#define TENON_DECLARE_SHARED(Type, name) __shared__ Type name

template <class Element>
TENON_DEVICE Element* global(uint64_t address) {
  return static_cast<Element*>(__cvta_global_to_generic(address));
}

/// Adds the int8 product of 16 x 16 weights and 16 x 8 inputs, which the warp holds between them.
TENON_DEVICE void multiply_fragments(uint32_t upper, uint32_t lower, uint32_t inputs,
                                     int32_t* sums) {
#if TENON_HAS_TENSOR_CORES
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
      "{%0, %1, %2, %3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(upper), "r"(lower), "r"(inputs));
#endif
}
#endif

}  // namespace tenon::gpu
