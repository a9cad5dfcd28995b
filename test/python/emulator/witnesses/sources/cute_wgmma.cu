// wgmma with CuTe's descriptors and layouts: c[64][N] += a[64][K] * transpose(b[N][K]).
#define CUTE_SM90_EXTENDED_MMA_SHAPES_ENABLED
#include "elements.cuh"

#include <cute/atom/mma_traits_sm90_gmma_sparse.hpp>
#include <cutlass/arch/barrier.h>

using namespace cute;
using namespace SM90::GMMA;

template <template <class> class Atom, int Rows, int Columns, class Element>
__device__ auto stage(Element *data, void *storage) {
  auto layout = tile_to_shape(Atom<Element>{}, Shape<Int<Rows>, Int<Columns>>{});
  auto tile = make_tensor(make_smem_ptr(static_cast<Element *>(storage)), layout);
  auto source = rowMajor<Rows, Columns>(data);
#pragma unroll 1
  for (int i = threadIdx.x; i < Rows * Columns; i += 128)
    tile(i) = source(i);
  cutlass::arch::fence_view_async_shared();
  __syncthreads();
  return tile;
}

template <class Fragment, class Issue>
__device__ void run(Fragment &total, Issue issue) {
  warpgroup_fence_operand(total);
  warpgroup_arrive();
  issue();
  warpgroup_commit_batch();
  warpgroup_wait<0>();
  warpgroup_fence_operand(total);
}

template <class Op, int N, int K, template <class> class AtomA,
          template <class> class AtomB, class A, class B, class C>
__device__ void multiply(A *a, B *b, C *c) {
  __shared__ alignas(1024) char storageA[64 * K * sizeof(A)];
  __shared__ alignas(1024) char storageB[N * K * sizeof(B)];
  auto mma = make_tiled_mma(Op{});
  auto thread = mma.get_slice(threadIdx.x);
  auto fromA = thread.partition_A(stage<AtomA, 64, K>(a, storageA));
  auto fromB = thread.partition_B(stage<AtomB, N, K>(b, storageB));
  auto toC = thread.partition_C(rowMajor<64, N>(c));
  auto left = thread.make_fragment_A(fromA);
  auto right = thread.make_fragment_B(fromB);
  auto total = thread.make_fragment_C(toC);
  if constexpr (extent<typename Op::ARegisters>::value == 4)
    copy(fromA, left);
  copy(toC, total);
  run(total, [&] { gemm(mma, left, right, total); });
  copy(total, toC);
}

#define WGMMA(N, K, C, A, B, VARIANT, ATOM_A, ATOM_B, ...)                     \
  extern "C" __global__ void wgmma_64x##N##x##K##_##C##_##A##_##B##_##VARIANT( \
      A *a, B *b, C *c) {                                                      \
    multiply<__VA_ARGS__, N, K, Layout_##ATOM_A##_Atom,                        \
             Layout_##ATOM_B##_Atom>(a, b, c);                                 \
  }
#define LAYOUTS(MAJOR, SWIZZLE)                                                \
  WGMMA(128, 64, f32, f16, f16, MAJOR##SWIZZLE, MAJOR##_##SWIZZLE,             \
        MAJOR##_##SWIZZLE,                                                     \
        MMA_64x128x16_F32F16F16_SS<Major::MAJOR, Major::MAJOR>)

LAYOUTS(K, INTER)
LAYOUTS(K, SW32)
LAYOUTS(K, SW64)
LAYOUTS(K, SW128)
LAYOUTS(MN, INTER)
LAYOUTS(MN, SW32)
LAYOUTS(MN, SW64)
LAYOUTS(MN, SW128)
WGMMA(256, 16, f32, f16, f16, widest, K_SW32, MN_SW128, MMA_64x256x16_F32F16F16_SS<Major::K, Major::MN>)
WGMMA(8, 16, f32, f16, f16, narrowest, K_INTER, K_INTER, MMA_64x8x16_F32F16F16_SS<Major::K, Major::K>)
WGMMA(24, 32, f16, f16, f16, plain, MN_SW64, K_SW64, MMA_64x24x16_F16F16F16_SS<Major::MN, Major::K>)
WGMMA(16, 16, f32, bf16, bf16, negated, K_SW32, K_SW32, MMA_64x16x16_F32BF16BF16_SS<Major::K, Major::K, ScaleIn::Neg>)
WGMMA(16, 8, f32, tf32, tf32, plain, K_SW32, K_INTER, MMA_64x16x8_F32TF32TF32_SS_TN<>)
WGMMA(16, 32, f32, e4m3, e5m2, plain, K_SW32, K_SW32, MMA_64x16x32_F32E4M3E5M2_SS_TN<>)
WGMMA(16, 64, f16, e5m2, e4m3, plain, K_SW64, K_SW64, MMA_64x16x32_F16E5M2E4M3_SS_TN<>)
WGMMA(16, 128, s32, u8, s8, plain, K_SW128, K_SW128, MMA_64x16x32_S32U8S8_SS_TN)
WGMMA(16, 32, s32, s8, s8, saturate, K_SW32, K_SW32, MMA_64x16x32_S32S8S8_SS_TN_SATURATE)
WGMMA(16, 16, f32, f16, f16, registers, K_INTER, MN_SW32, MMA_64x16x16_F32F16F16_RS<Major::K, Major::MN>)
WGMMA(16, 8, f32, tf32, tf32, registers, K_INTER, K_SW32, MMA_64x16x8_F32TF32TF32_RS_TN<>)
WGMMA(16, 32, f32, e4m3, e4m3, registers, K_INTER, K_SW32, MMA_64x16x32_F32E4M3E4M3_RS_TN<>)
WGMMA(16, 32, s32, s8, u8, registers, K_INTER, K_SW32, MMA_64x16x32_S32S8U8_RS_TN)

// One sparse instruction. `a` holds the kept half of A, and `e` its metadata, row by row.
template <class Op, int N, int K, class A, class C>
__device__ void multiplySparse(A *a, A *b, C *c, uint8_t *e) {
  using Traits = MMA_Traits<Op>;
  __shared__ alignas(1024) char storageA[64 * 32];
  __shared__ alignas(1024) char storageB[N * 64];
  auto left = stage<Layout_K_SW32_Atom, 64, K / 2>(a, storageA);
  auto right = stage<Layout_K_SW64_Atom, N, K>(b, storageB);

  // The layouts map (thread, value) to row + 64 * column of the dense matrix.
  constexpr int columnsPerByte = Traits::ValTypeE::sparsity;
  uint32_t metadata = 0;
  for (int byte = 0; byte < 4; ++byte) {
    int place = typename Traits::ELayout{}(threadIdx.x, byte * columnsPerByte);
    metadata |= e[(place % 64 * K + place / 64) / columnsPerByte] << 8 * byte;
  }
  constexpr int registers = extent<typename Op::ARegisters>::value;
  alignas(8) std::remove_extent_t<typename Op::ARegisters> operand[registers];
  if constexpr (registers == 4) {
    for (int i = 0; i < 16 / sizeof(A); ++i) {
      int place = typename Traits::ALayout{}(threadIdx.x, 2 * i);
      reinterpret_cast<A *>(operand)[i] = left(place % 64, place / 64 / 2);
    }
  } else {
    operand[0] = make_gmma_desc<Major::K>(left);
  }
  uint64_t descriptor = make_gmma_desc<Major::K>(right);

  auto toC = rowMajor<64, N>(c).compose(typename Traits::CLayout{})(threadIdx.x, _);
  auto total = make_tensor<C>(Int<N / 2>{});
  copy(toC, total);
  auto words = recast<std::remove_extent_t<typename Op::CRegisters>>(total);
  ScaleOut accumulate = ScaleOut::One;
  run(total, [&] {
    cute::detail::explode(Op::fma, operand, make_int_sequence<registers>{},
                          &descriptor, seq<0>{}, words, make_int_sequence<N / 2>{},
                          &metadata, seq<0>{}, &accumulate, seq<0>{});
  });
  copy(total, toC);
}

#define SPARSE_WGMMA(K, C, A, VARIANT, ...)                                    \
  extern "C" __global__ void sparse_64x16x##K##_##C##_##A##_##A##_##VARIANT(   \
      A *a, A *b, C *c, uint8_t *e) {                                          \
    multiplySparse<SPARSE::__VA_ARGS__, 16, K>(a, b, c, e);                    \
  }

SPARSE_WGMMA(32, f32, f16, plain, GMMA_64x16x32_F32F16F16_SS<Major::K, Major::K>)
SPARSE_WGMMA(32, f32, bf16, selector1, GMMA_64x16x32_F32BF16BF16_SS<Major::K, Major::K, ScaleIn::One, ScaleIn::One, SparseSel::One>)
SPARSE_WGMMA(32, f32, f16, registers, GMMA_64x16x32_F32F16F16_RS<Major::K, Major::K>)
SPARSE_WGMMA(16, f32, tf32, plain, GMMA_64x16x16_F32TF32TF32_SS_TN<>)
SPARSE_WGMMA(64, f32, e4m3, plain, GMMA_64x16x64_F32E4M3E4M3_SS_TN<>)
SPARSE_WGMMA(64, s32, s8, registers, GMMA_64x16x64_S32S8S8_RS_TN<>)
