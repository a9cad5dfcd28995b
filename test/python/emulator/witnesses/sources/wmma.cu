// nvcuda::wmma: c += a * b. The variant gives the orders of a, b and c: r for rows, c for columns.
#include <cstdint>
#include <cuda_bf16.h>
#include <mma.h>
#include <type_traits>

using namespace nvcuda::wmma;
using namespace nvcuda::wmma::experimental;
using namespace nvcuda::wmma::experimental::precision;
using nvcuda::wmma::precision::tf32;
using f16 = half;
using bf16 = __nv_bfloat16;
using f32 = float;
using f64 = double;
using s8 = signed char;
using u8 = unsigned char;
using s32 = int;

template <class Use, int M, int N, int K, class Element, char Order>
__device__ auto load(const void *data, int rows, int columns) {
  fragment<Use, M, N, K, Element, std::conditional_t<Order == 'r', row_major, col_major>> loaded;
  using Stored = std::conditional_t<std::is_same_v<Element, tf32>, float, Element>;
  load_matrix_sync(loaded, static_cast<const Stored *>(data), Order == 'r' ? columns : rows);
  return loaded;
}

template <int M, int N, int K, class C, class A, char OrderA, char OrderB, char OrderC,
          char Operation>
__device__ void multiply(const void *a, const void *b, C *c) {
  auto left = load<matrix_a, M, N, K, A, OrderA>(a, M, K);
  auto right = load<matrix_b, M, N, K, A, OrderB>(b, K, N);
  fragment<accumulator, M, N, K, C> total;
  constexpr layout_t order = OrderC == 'r' ? mem_row_major : mem_col_major;
  load_matrix_sync(total, c, OrderC == 'r' ? N : M, order);
  if constexpr (std::is_same_v<A, b1>)
    bmma_sync(total, left, right, total, Operation == 'x' ? bmmaBitOpXOR : bmmaBitOpAND);
  else
    mma_sync(total, left, right, total);
  store_matrix_sync(c, total, OrderC == 'r' ? N : M, order);
}

#define WMMA(M, N, K, C, A, ORDERS)                                            \
  extern "C" __global__ void wmma_##M##x##N##x##K##_##C##_##A##_##A##_##ORDERS(\
      const void *a, const void *b, C *c) {                                    \
    multiply<M, N, K, C, A, #ORDERS[0], #ORDERS[1], #ORDERS[2], #ORDERS[3]>(   \
        a, b, c);                                                              \
  }

WMMA(16, 16, 16, f32, f16, rrr)
WMMA(16, 16, 16, f32, f16, ccc)
WMMA(16, 16, 16, f16, f16, rcr)
WMMA(32, 8, 16, f32, f16, crc)
WMMA(32, 8, 16, f16, f16, rrr)
WMMA(8, 32, 16, f32, f16, rcr)
WMMA(8, 32, 16, f16, f16, crc)
WMMA(16, 16, 16, f32, bf16, rrr)
WMMA(32, 8, 16, f32, bf16, rcc)
WMMA(8, 32, 16, f32, bf16, crr)
WMMA(16, 16, 8, f32, tf32, rcr)
WMMA(16, 16, 8, f32, tf32, crc)
WMMA(8, 8, 4, f64, f64, rcr)
WMMA(8, 8, 4, f64, f64, crc)
WMMA(16, 16, 16, s32, s8, rrr)
WMMA(32, 8, 16, s32, u8, ccc)
WMMA(8, 32, 16, s32, s8, rcr)
WMMA(8, 8, 32, s32, s4, rcr)
WMMA(8, 8, 32, s32, u4, rcc)
WMMA(8, 8, 128, s32, b1, rcr)
WMMA(8, 8, 128, s32, b1, rcrxor)

// c[64][64] = relu(a[64][k] * b[k][64]), staged through padded shared memory by 16 warps.
extern "C" __global__ void staged_relu(const half *a, const half *b, float *c, int k) {
  __shared__ alignas(32) half left[64][24], right[16][80];
  int row = threadIdx.x / 128 * 16, column = threadIdx.x / 32 % 4 * 16;
  fragment<accumulator, 16, 16, 16, float> total;
  fill_fragment(total, 0.0f);
#pragma unroll 1
  for (int depth = 0; depth < k; depth += 16) {
    for (int i = threadIdx.x; i < 1024; i += 512) {
      left[i / 16][i % 16] = a[i / 16 * k + depth + i % 16];
      right[i / 64][i % 64] = b[depth * 64 + i];
    }
    __syncthreads();
    mma_sync(total, load<matrix_a, 16, 16, 16, half, 'r'>(&left[row][0], 16, 24),
             load<matrix_b, 16, 16, 16, half, 'r'>(&right[0][column], 16, 80), total);
    __syncthreads();
  }
  for (float &element : total.x)
    element = fmaxf(element, 0.0f);
  store_matrix_sync(c + row * 64 + column, total, 64, mem_row_major);
}
