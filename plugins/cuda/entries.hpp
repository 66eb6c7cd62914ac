// The kernels' entry points. On Hopper, a kernel starts while those before it still run
// (programmatic dependent launch), and fetches its constants while it waits for its inputs.
#pragma once

#include <type_traits>

#include "kernels/all.hpp"

#if TENON_HAS_TENSOR_CORES
#include "mma/attention.hpp"
#include "mma/gemm_bf16.hpp"
#include "mma/gemm_int8.hpp"
#include "mma/gemv.hpp"

namespace tenon::gpu {

TENON_DEVICE void prefetch_floats(Pointer<float> vector, uint32_t count, ThreadIndex tid) {
  if (vector.exists() && count >= 4) prefetch(vector.address, count / 4 * chunk_bytes, tid.lane());
}

template <class Kernel>
TENON_DEVICE void prefetch_constants(const Kernel& /*a*/, ThreadIndex /*tid*/) {}

TENON_DEVICE void prefetch_constants(const Norm& a, ThreadIndex tid) {
  if (tid.x == 0 && tid.warp() == 0) prefetch_floats(a.gain, a.op.width, tid);
}

TENON_DEVICE void prefetch_constants(const PrepareHeads& a, ThreadIndex tid) {
  if (tid.x != 0 || tid.y != 0 || tid.warp() != 0) return;
  prefetch_floats(a.queries.gain, a.cache.head_dim, tid);
  prefetch_floats(a.keys.gain, a.cache.head_dim, tid);
  prefetch_floats(a.keys.rope.frequencies, a.keys.rope.pairs, tid);
}

/// For a router, whose few blocks would otherwise wait for memory many times over.
TENON_DEVICE void prefetch_constants(const GemvF32& a, ThreadIndex tid) {
  const MatmulArguments& matmul = a.matmul;
  if (tid.x != 0 || matmul.items.top_k_ids.exists() || tid.y >= matmul.second.first_block) return;
  const Layout layout = layout_of(matmul.first.format);
  const uint32_t panels = divide_up(matmul.x.columns, panel_columns);
  const uint32_t strip = tid.y * matmul.block_outputs / strip_rows;
  if (strip * strip_rows >= matmul.first.y.columns) return;  // The padding of a gated matmul.
  const DeviceMatrix matrix = matmul.first.matrices.only;
  prefetch<matmul_threads>(panel_address(layout, matrix, panels, strip, 0),
                           panels * panel_bytes(layout, uint32_t(matrix.spans)), tid.index);
}

template <class Kernel>
TENON_DEVICE void begin_portable(const Kernel& a, ThreadIndex tid) {
  release_next_kernel();
  prefetch_constants(a, tid);
  await_inputs();
}

/// The blocks that should fit on a multiprocessor, which bounds the registers.
template <class Kernel>
TENON_CONSTANT uint32_t resident_blocks =
    std::is_same_v<Kernel, MmaGemvInt8> || std::is_same_v<Kernel, MmaGemvBf16> ? TENON_GEMV_BLOCKS
                                                                               : 1;

}  // namespace tenon::gpu

/// A tensor-core kernel awaits its inputs itself, as late as it can. Its first block always does,
/// so it never finishes before the kernel that it follows.
#define TENON_MMA_ENTRY(Name, threads)                                                        \
  extern "C" __global__ void __launch_bounds__(tenon::gpu::threads,                           \
                                               tenon::gpu::resident_blocks<tenon::gpu::Name>) \
      tenon_##Name(const __grid_constant__ tenon::gpu::Name arguments) {                      \
    tenon::gpu::release_next_kernel();                                                        \
    tenon::gpu::run(arguments, {blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x});            \
  }
#else
namespace tenon::gpu {

template <class Kernel>
TENON_DEVICE void begin_portable(const Kernel& /*a*/, ThreadIndex /*tid*/) {}

}  // namespace tenon::gpu
#endif

#define TENON_ENTRY(Name, threads)                                                      \
  extern "C" __global__ void __launch_bounds__(tenon::gpu::threads, 2)                  \
      tenon_##Name(const tenon::gpu::Name arguments) {                                  \
    TENON_DECLARE_SHARED(tenon::gpu::Shared<tenon::gpu::Name>, shared);                 \
    const tenon::gpu::ThreadIndex tid{blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x}; \
    tenon::gpu::begin_portable(arguments, tid);                                         \
    tenon::gpu::run(arguments, tid, shared);                                            \
  }
