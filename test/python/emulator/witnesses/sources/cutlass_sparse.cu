// CUTLASS's own sparse GEMM on one 64x64 tile: c += a * transpose(b). `a` holds the kept half of
// A, and `e` its metadata, row by row; `scratch` takes the metadata in CUTLASS's order.
#include "elements.cuh"

#include <cutlass/gemm/device/gemm_sparse.h>
// CUTLASS declares this for the host only. Calling it keeps the order out of our hands.
#define reorder_meta __device__ reorder_meta
#include <cutlass/util/host_reorder.h>
#undef reorder_meta

using namespace cutlass;
using gemm::GemmShape;

template <class A, class C, int K, class Arch>
__device__ void multiply(A *a, A *b, C *c, void *e, void *scratch) {
  constexpr int step = 512 / sizeof_bits<A>::value;
  using Kernel = typename gemm::device::SparseGemm<
      A, layout::RowMajor, A, layout::ColumnMajor, C, layout::RowMajor, C,
      arch::OpClassTensorOp, Arch, GemmShape<64, 64, 2 * step>,
      GemmShape<32, 32, 2 * step>, GemmShape<16, 8, step>,
      epilogue::thread::LinearCombination<C, 4, C, C>,
      gemm::threadblock::GemmIdentityThreadblockSwizzle<>, 3>::GemmKernel;
  using E = typename Kernel::ElementE;
  using LayoutE = typename Kernel::Mma::IteratorE::Layout;
  constexpr int columns = K / 2 / Kernel::kElementsPerElementE;

  TensorRef<E, LayoutE> reordered(static_cast<E *>(scratch), LayoutE::packed({64, columns}));
  if (threadIdx.x == 0)
    reorder_meta(reordered, TensorRef<E, layout::RowMajor>(static_cast<E *>(e), columns),
                 {64, 64, columns});
  __syncthreads();

  typename Kernel::Params params({64, 64, K}, {1, 1, 1}, {a, K / 2}, {b, K}, {c, 64}, {c, 64},
                                 reordered, {C(1), C(1)});
  extern __shared__ int4 storage[];
  Kernel()(params, *reinterpret_cast<typename Kernel::SharedStorage *>(storage));
}

#define SPARSE_GEMM(K, C, A, ARCH)                                             \
  extern "C" __global__ void sparse_64x64x##K##_##C##_##A##_##A##_plain(       \
      A *a, A *b, C *c, void *e, void *scratch) {                              \
    multiply<A, C, K, arch::ARCH>(a, b, c, e, scratch);                        \
  }

SPARSE_GEMM(256, f32, f16, Sm80)
SPARSE_GEMM(128, f32, tf32, Sm80)
SPARSE_GEMM(512, s32, s8, Sm80)
SPARSE_GEMM(1024, s32, s4, Sm80)
SPARSE_GEMM(512, f32, e4m3, Sm89)
