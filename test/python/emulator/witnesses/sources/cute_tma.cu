// TMA, bulk copies and clusters, through CuTe's copy operations and CUTLASS's pipeline.
#include "elements.cuh"

#include <cute/arch/cluster_sm90.hpp>
#include <cute/arch/copy_sm90_tma.hpp>
#include <cutlass/pipeline/pipeline.hpp>

using namespace cute;
using namespace SM90::GMMA;
using Barrier = cutlass::arch::ClusterTransactionBarrier;
#define TENSOR_MAP const __grid_constant__ TmaDescriptor
constexpr auto noHint = static_cast<uint64_t>(TMA::CacheHintSm90::EVICT_NORMAL);

// c[128][64] = a[128][k] * transpose(b[64][k]) by two blocks. Each has a producer warpgroup, which
// loads half of every tile of b for both blocks, and a consumer warpgroup.
extern "C" __global__ void __cluster_dims__(2, 1, 1) __launch_bounds__(256)
    multicast_matmul(TENSOR_MAP a, TENSOR_MAP b, float *c, int k) {
  using Pipeline = cutlass::PipelineTmaAsync<2>;
  __shared__ alignas(1024) char lefts[2][8192], rights[2][8192];
  __shared__ uint64_t barriers[4];
  bool producer = threadIdx.x < 128;
  Pipeline::Params params;
  params.transaction_bytes = 2 * 8192;
  params.role = producer ? Pipeline::ThreadCategory::Producer : Pipeline::ThreadCategory::Consumer;
  params.is_leader = threadIdx.x == 0;
  params.num_consumers = 128;
  Pipeline pipeline(reinterpret_cast<Pipeline::SharedStorage &>(barriers), params,
                    Shape<_2, _1, _1>{});
  cluster_arrive_relaxed();
  cluster_wait();

  int rank = block_rank_in_cluster();
  if (threadIdx.x == 0) {
    prefetch_tma_descriptor(&a);
    auto state = cutlass::make_producer_start_state<Pipeline>();
#pragma unroll 1
    for (int depth = 0; depth < k; depth += 64, ++state) {
      pipeline.producer_acquire(state);
      uint64_t *full = pipeline.producer_get_barrier(state);
      SM90_TMA_LOAD_2D::copy(&a, full, noHint, lefts[state.index()], depth, 64 * rank);
      SM90_TMA_LOAD_MULTICAST_2D::copy(&b, full, 0b11, noHint,
                                       rights[state.index()] + 4096 * rank, depth, 32 * rank);
    }
    pipeline.producer_tail(state);
  } else if (!producer) {
    auto layout = tile_to_shape(Layout_K_SW128_Atom<f16>{}, Shape<_64, _64>{});
    auto mma = make_tiled_mma(MMA_64x64x16_F32F16F16_SS<Major::K, Major::K>{});
    auto thread = mma.get_slice(threadIdx.x - 128);
    auto toC = thread.partition_C(rowMajor<64, 64>(c + 4096 * rank));
    auto total = thread.make_fragment_C(toC);
    clear(total);
    Pipeline::PipelineState state;
#pragma unroll 1
    for (int depth = 0; depth < k; depth += 64, ++state) {
      auto left = make_tensor(make_smem_ptr<f16>(lefts[state.index()]), layout);
      auto right = make_tensor(make_smem_ptr<f16>(rights[state.index()]), layout);
      pipeline.consumer_wait(state);
      warpgroup_fence_operand(total);
      warpgroup_arrive();
      gemm(mma, thread.partition_fragment_A(left), thread.partition_fragment_B(right), total);
      warpgroup_commit_batch();
      warpgroup_wait<0>();
      warpgroup_fence_operand(total);
      pipeline.consumer_release(state);
    }
    copy(total, toC);
  }
}

template <class Issue> __device__ void loadAndWait(int bytes, Issue issue) {
  __shared__ uint64_t barrier;
  if (threadIdx.x == 0) {
    Barrier::init(&barrier, 1);
    cutlass::arch::fence_view_async_shared();
    Barrier::arrive_and_expect_tx(&barrier, bytes);
    issue(&barrier);
  }
  __syncthreads();
  Barrier::wait(&barrier, 0);
}

template <class Issue> __device__ void storeAndWait(Issue issue) {
  tma_store_fence();
  __syncthreads();
  if (threadIdx.x == 0) {
    issue();
    tma_store_arrive();
    tma_store_wait<0>();
  }
}

// Loads a box of 16 rows, as wide as the swizzle, and reads it where CuTe's layout says it is.
template <template <class> class Atom>
__device__ void unswizzle(const TmaDescriptor &map, f16 *out, int row, int column) {
  constexpr int width = size<1>(Atom<f16>{});
  __shared__ alignas(1024) char storage[16 * width * 2];
  loadAndWait(sizeof(storage), [&](uint64_t *barrier) {
    SM90_TMA_LOAD_2D::copy(&map, barrier, noHint, storage, column, row);
  });
  auto tile = make_tensor(make_smem_ptr<f16>(storage),
                          tile_to_shape(Atom<f16>{}, Shape<_16, Int<width>>{}));
#pragma unroll 1
  for (int i = threadIdx.x; i < 16 * width; i += blockDim.x)
    out[i] = tile(i / width, i % width);
}

#define UNSWIZZLE(BYTES, ATOM)                                                 \
  extern "C" __global__ void unswizzle_##BYTES(TENSOR_MAP map, f16 *out,       \
                                               int row, int column) {          \
    unswizzle<ATOM>(map, out, row, column);                                    \
  }

UNSWIZZLE(0, Layout_K_INTER_Atom)
UNSWIZZLE(32, Layout_K_SW32_Atom)
UNSWIZZLE(64, Layout_K_SW64_Atom)
UNSWIZZLE(128, Layout_K_SW128_Atom)

// Doubles one box of `count` floats on its way from one tensor to the same place in another.
template <class Store, class... Coordinates>
__device__ void doubleBox(const TmaDescriptor &from, const TmaDescriptor &to, int count,
                          Coordinates... corner) {
  __shared__ alignas(1024) float box[1024];
  loadAndWait(4 * count, [&](uint64_t *barrier) {
    SM90_TMA_LOAD::PREFETCH::copy(&from, corner...);
    SM90_TMA_LOAD::copy(&from, barrier, noHint, box, corner...);
  });
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += blockDim.x)
    box[i] *= 2;
  storeAndWait([&] { Store::copy(&to, box, corner...); });
}

#define DOUBLE_BOX(NAME, STORE, ...)                                           \
  extern "C" __global__ void NAME(TENSOR_MAP from, TENSOR_MAP to, int count) { \
    doubleBox<STORE>(from, to, count, __VA_ARGS__);                            \
  }

DOUBLE_BOX(store_1d, SM90_TMA_STORE, 4)
DOUBLE_BOX(store_2d, SM90_TMA_STORE, 4, 1)
DOUBLE_BOX(store_3d, SM90_TMA_STORE, 4, 1, 2)
DOUBLE_BOX(store_4d, SM90_TMA_STORE, 4, 1, 2, 0)
DOUBLE_BOX(store_5d, SM90_TMA_STORE, 4, 1, 2, 0, 1)
DOUBLE_BOX(add_2d, SM90_TMA_REDUCE_ADD, 4, 1)

extern "C" __global__ void bulk_reverse(const int *in, int *out) {
  __shared__ alignas(16) int forwards[256], backwards[256];
  loadAndWait(1024, [&](uint64_t *barrier) {
    SM90_BULK_COPY_G2S::copy(in + 256 * blockIdx.x, barrier, forwards, 1024);
  });
  backwards[255 - threadIdx.x] = forwards[threadIdx.x];
  storeAndWait([&] { SM90_BULK_COPY_S2G::copy(backwards, out + 256 * blockIdx.x, 1024); });
}

// The second warp hands rows of 32 values to the first, which adds them up backwards.
extern "C" __global__ void handoff_named(const int *in, int *out, int rows) {
  __shared__ int row[32];
  cutlass::arch::NamedBarrier full(64, 0), empty(64, 1);
#pragma unroll 1
  for (int i = 0; i < rows; ++i) {
    if (threadIdx.x >= 32) {
      row[threadIdx.x - 32] = in[32 * i + threadIdx.x - 32];
      full.arrive();
      empty.sync();
    } else {
      full.sync();
      out[threadIdx.x] += row[31 - threadIdx.x];
      empty.arrive();
    }
  }
}

// Two blocks swap 32 values with st.async.
extern "C" __global__ void __cluster_dims__(2, 1, 1) swap_blocks(int *data) {
  __shared__ int inbox[32];
  __shared__ uint64_t barrier;
  if (threadIdx.x == 0) {
    Barrier::init(&barrier, 1);
    Barrier::arrive_and_expect_tx(&barrier, sizeof(inbox));
  }
  cutlass::arch::fence_barrier_init();
  cluster_sync();
  int &own = data[32 * blockIdx.x + threadIdx.x];
  store_shared_remote(own, cast_smem_ptr_to_uint(&inbox[threadIdx.x]),
                      cast_smem_ptr_to_uint(&barrier), block_rank_in_cluster() ^ 1);
  Barrier::wait(&barrier, 0);
  own = inbox[threadIdx.x];
}
