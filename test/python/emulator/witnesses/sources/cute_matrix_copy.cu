// Each kernel copies a 16x16 matrix. One leg is ldmatrix or stmatrix, and the other is plain
// accesses at the places where CuTe says that the fragment's elements belong.
#include "elements.cuh"

using namespace cute;

template <class Op, class Order, bool Loads>
__device__ void throughFragment(f16 *in, f16 *out) {
  __shared__ alignas(16) f16 storage[256];
  auto tile = make_tensor(make_smem_ptr(storage), Shape<_16, _16>{}, Order{});
  auto source = rowMajor<16, 16>(in);
  auto target = rowMajor<16, 16>(out);
  auto mma = make_tiled_mma(SM80_16x8x16_F16F16F16F16_TN{});
  auto thread = mma.get_slice(threadIdx.x);
  auto fragment = thread.partition_fragment_A(source);
  auto tiled = make_tiled_copy_A(Copy_Atom<Op, f16>{}, mma);
  auto lane = tiled.get_slice(threadIdx.x);
  if constexpr (Loads) {
#pragma unroll 1
    for (int i = threadIdx.x; i < 256; i += 32)
      tile(i) = source(i);
    __syncwarp();
    copy(tiled, lane.partition_S(tile), lane.retile_D(fragment));
    copy(fragment, thread.partition_A(target));
  } else {
    copy(thread.partition_A(source), fragment);
    copy(tiled, lane.retile_S(fragment), lane.partition_D(tile));
    __syncwarp();
#pragma unroll 1
    for (int i = threadIdx.x; i < 256; i += 32)
      target(i) = tile(i);
  }
}

#define COPY(NAME, OP, ORDER, LOADS)                                           \
  extern "C" __global__ void NAME(f16 *in, f16 *out) {                         \
    throughFragment<OP, ORDER, LOADS>(in, out);                                \
  }

COPY(ldmatrix_x1, SM75_U32x1_LDSM_N, LayoutRight, true)
COPY(ldmatrix_x2, SM75_U32x2_LDSM_N, LayoutRight, true)
COPY(ldmatrix_x4, SM75_U32x4_LDSM_N, LayoutRight, true)
COPY(ldmatrix_x1_trans, SM75_U16x2_LDSM_T, LayoutLeft, true)
COPY(ldmatrix_x2_trans, SM75_U16x4_LDSM_T, LayoutLeft, true)
COPY(ldmatrix_x4_trans, SM75_U16x8_LDSM_T, LayoutLeft, true)
COPY(stmatrix_x1, SM90_U32x1_STSM_N, LayoutRight, false)
COPY(stmatrix_x2, SM90_U32x2_STSM_N, LayoutRight, false)
COPY(stmatrix_x4, SM90_U32x4_STSM_N, LayoutRight, false)
COPY(stmatrix_x1_trans, SM90_U16x2_STSM_T, LayoutLeft, false)
COPY(stmatrix_x2_trans, SM90_U16x4_STSM_T, LayoutLeft, false)
COPY(stmatrix_x4_trans, SM90_U16x8_STSM_T, LayoutLeft, false)

extern "C" __global__ void transpose_8x8(uint32_t *pairs) {
  SM75_U32x1_MOVM_T::copy(pairs[threadIdx.x], pairs[threadIdx.x]);
}
