// One mma.sync each, with CuTe's fragment layouts: c[M][N] += a[M][K] * transpose(b[N][K]).
#include "elements.cuh"

using namespace cute;

template <class Op, int M, int N, int K, class A, class B, class C>
__device__ void multiply(A *a, B *b, C *c) {
  // Volta's instruction is four products at once, one for each pair of quads.
  constexpr int side = size(typename MMA_Traits<Op>::ThrID{}) == 8 ? 2 : 1;
  auto mma = make_tiled_mma(Op{}, Layout<Shape<Int<side>, Int<side>>>{});
  auto thread = mma.get_slice(threadIdx.x);
  auto fromA = thread.partition_A(rowMajor<M, K>(a));
  auto fromB = thread.partition_B(rowMajor<N, K>(b));
  auto toC = thread.partition_C(rowMajor<M, N>(c));
  auto left = thread.make_fragment_A(fromA);
  auto right = thread.make_fragment_B(fromB);
  auto total = thread.make_fragment_C(toC);
  copy(AutoVectorizingCopyWithAssumedAlignment<32>{}, fromA, left);
  copy(AutoVectorizingCopyWithAssumedAlignment<32>{}, fromB, right);
  copy(toC, total);
  gemm(mma, left, right, total);
  copy(total, toC);
}

#define MMA(M, N, K, C, A, B, VARIANT, OP)                                     \
  extern "C" __global__ void mma_##M##x##N##x##K##_##C##_##A##_##B##_##VARIANT(\
      A *a, B *b, C *c) {                                                      \
    multiply<OP, M, N, K>(a, b, c);                                            \
  }

MMA(16, 16, 4, f32, f16, f16, rowcol, SM70_8x8x4_F32F16F16F32_TN)
MMA(16, 16, 4, f32, f16, f16, colrow, SM70_8x8x4_F32F16F16F32_NT)
MMA(16, 16, 4, f32, f16, f16, colcol, SM70_8x8x4_F32F16F16F32_NN)
MMA(16, 16, 4, f32, f16, f16, rowrow, SM70_8x8x4_F32F16F16F32_TT)
MMA(16, 16, 4, f16, f16, f16, rowcol, SM70_8x8x4_F16F16F16F16_TN)
MMA(16, 16, 4, f16, f16, f16, colrow, SM70_8x8x4_F16F16F16F16_NT)
MMA(16, 8, 8, f16, f16, f16, plain, SM80_16x8x8_F16F16F16F16_TN)
MMA(16, 8, 16, f16, f16, f16, plain, SM80_16x8x16_F16F16F16F16_TN)
MMA(16, 8, 8, f32, f16, f16, plain, SM80_16x8x8_F32F16F16F32_TN)
MMA(16, 8, 16, f32, f16, f16, plain, SM80_16x8x16_F32F16F16F32_TN)
MMA(16, 8, 8, f32, bf16, bf16, plain, SM80_16x8x8_F32BF16BF16F32_TN)
MMA(16, 8, 16, f32, bf16, bf16, plain, SM80_16x8x16_F32BF16BF16F32_TN)
MMA(16, 8, 4, f32, tf32, tf32, plain, SM80_16x8x4_F32TF32TF32F32_TN)
MMA(16, 8, 8, f32, tf32, tf32, plain, SM80_16x8x8_F32TF32TF32F32_TN)
MMA(8, 8, 4, f64, f64, f64, plain, SM80_8x8x4_F64F64F64F64_TN)
MMA(16, 8, 4, f64, f64, f64, plain, SM90_16x8x4_F64F64F64F64_TN)
MMA(16, 8, 8, f64, f64, f64, plain, SM90_16x8x8_F64F64F64F64_TN)
MMA(16, 8, 16, f64, f64, f64, plain, SM90_16x8x16_F64F64F64F64_TN)
MMA(8, 8, 16, s32, s8, s8, plain, SM80_8x8x16_S32S8S8S32_TN)
MMA(16, 8, 16, s32, s8, u8, plain, SM80_16x8x16_S32S8U8S32_TN)
MMA(16, 8, 32, s32, u8, s8, plain, SM80_16x8x32_S32U8S8S32_TN)
MMA(16, 8, 32, s32, u8, u8, plain, SM80_16x8x32_S32U8U8S32_TN)
MMA(16, 8, 32, s32, s8, s8, saturate, SM80_16x8x32_S32S8S8S32_TN_SATURATE)
MMA(8, 8, 32, s32, s4, s4, plain, SM80_8x8x32_S32S4S4S32_TN)
// CuTe 4.2's layout of B for the 4-bit m16n8k32 makes lanes overlap, so it is no witness.
MMA(16, 8, 64, s32, u4, s4, plain, SM80_16x8x64_S32U4S4S32_TN)
MMA(8, 8, 128, s32, b1, b1, plain, SM80_8x8x128_S32U1U1S32_TN_ANDPOPC)
MMA(16, 8, 256, s32, b1, b1, plain, SM80_16x8x256_S32U1U1S32_TN_ANDPOPC)
MMA(16, 8, 32, f32, e4m3, e5m2, plain, SM89_16x8x32_F32E4M3E5M2F32_TN)
MMA(16, 8, 32, f32, e4m3, e4m3, plain, SM89_16x8x32_F32E4M3E4M3F32_TN)
MMA(16, 8, 32, f16, e5m2, e4m3, plain, SM89_16x8x32_F16E5M2E4M3F16_TN)
