// Warp, block and cluster collectives, atomics, and libcu++'s asynchronous copies.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace cg = cooperative_groups;
constexpr unsigned everyLane = ~0u;

// Appends one result for each thread of a block to a table of rows.
struct Rows {
  int *next;
  __device__ void operator<<(int value) {
    next[threadIdx.x] = value;
    next += blockDim.x;
  }
};

extern "C" __global__ void shuffles(const int *in, Rows out) {
  int value = in[threadIdx.x];
  out << __shfl_sync(everyLane, value, 5);
  out << __shfl_sync(everyLane, value, threadIdx.x + 3, 8);
  out << __shfl_up_sync(everyLane, value, 3);
  out << __shfl_up_sync(everyLane, value, 2, 16);
  out << __shfl_down_sync(everyLane, value, 7);
  out << __shfl_down_sync(everyLane, value, 1, 4);
  out << __shfl_xor_sync(everyLane, value, 21);
}

extern "C" __global__ void votes(const int *in, Rows out) {
  int value = in[threadIdx.x], same;
  unsigned odd = __ballot_sync(everyLane, value & 1);
  out << odd;
  out << __any_sync(everyLane, value > 90);
  out << __all_sync(everyLane, value > -95);
  out << __uni_sync(everyLane, value > -95);
  out << __match_any_sync(everyLane, value & 3);
  out << __match_all_sync(everyLane, threadIdx.x > 40, &same) * same;
  out << __reduce_min_sync(everyLane, value);
  out << __reduce_max_sync(everyLane, unsigned(value));
  out << __reduce_xor_sync(everyLane, unsigned(value));
  if (value & 1)
    out << __reduce_add_sync(odd, value);
  else
    out << __reduce_or_sync(~odd, unsigned(value));
  out << __syncthreads_count(value > 0);
  out << __syncthreads_and(value > -200);
  out << __syncthreads_or(value > 200);
}

extern "C" __global__ void groups(const int *in, Rows out) {
  int value = in[threadIdx.x];
  auto block = cg::this_thread_block();
  out << cg::reduce(cg::tiled_partition<8>(block), value, cg::plus<int>());
  out << cg::inclusive_scan(cg::tiled_partition<32>(block), value);
  auto alike = cg::binary_partition(cg::tiled_partition<32>(block), value > 0);
  out << alike.thread_rank();
  out << cg::reduce(alike, value, cg::greater<int>());
}

extern "C" __global__ void integer_atomics(const int *in, int *out, unsigned long long *wide,
                                           int *tickets) {
  __shared__ int bins[8];
  int index = blockIdx.x * blockDim.x + threadIdx.x, value = in[index];
  if (threadIdx.x < 8)
    bins[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&bins[value & 7], 1);
  __syncthreads();
  if (threadIdx.x < 8)
    atomicAdd(&out[threadIdx.x], bins[threadIdx.x]);
  atomicMin(&out[8], value);
  atomicMax(&out[9], value);
  atomicXor(&out[10], value);
  atomicOr(&out[11], value & 0x55);
  atomicAnd(&out[12], value | 0x0f);
  atomicInc(reinterpret_cast<unsigned *>(&out[13]), 99);
  atomicDec(reinterpret_cast<unsigned *>(&out[14]), 99);
  for (int seen = 0, wanted = -1; seen != wanted;) {
    wanted = seen;
    seen = atomicCAS(&out[15], wanted, wanted + value);
  }
  atomicAdd(wide, static_cast<unsigned long long>(index) << 30);
  tickets[index] = atomicExch(&out[16], index + 1);
}

extern "C" __global__ void float_atomics(const float *in, float *singles, double *doubles,
                                         half *halves, __nv_bfloat16 *brains) {
  float value = in[blockIdx.x * blockDim.x + threadIdx.x];
  atomicAdd(reinterpret_cast<float2 *>(singles), make_float2(value, -value));
  atomicAdd(singles + 2, value);
  atomicAdd(doubles, value);
  atomicAdd(reinterpret_cast<half2 *>(halves), __floats2half2_rn(value, -value));
  atomicAdd(halves + 2, __float2half(value));
  atomicAdd(reinterpret_cast<__nv_bfloat162 *>(brains), __floats2bfloat162_rn(value, -value));
  atomicAdd(brains + 2, __float2bfloat16(value));
}

// The last block to finish adds up what every block wrote.
extern "C" __global__ void last_block_sums(const int *in, volatile int *partial,
                                           unsigned *finished, int *total) {
  int sum = __reduce_add_sync(everyLane, in[blockIdx.x * 32 + threadIdx.x]);
  if (threadIdx.x != 0)
    return;
  partial[blockIdx.x] = sum;
  __threadfence();
  if (atomicAdd(finished, 1) == gridDim.x - 1)
    for (int block = 0; block < gridDim.x; ++block)
      *total += partial[block];
}

// Each block reads its neighbour's shared memory, and all count in the first block's.
extern "C" __global__ void __cluster_dims__(4, 1, 1) rotate_cluster(const int *in, int *out,
                                                                  int *sums) {
  __shared__ int values[64], sum;
  auto cluster = cg::this_cluster();
  int index = blockIdx.x * 64 + threadIdx.x;
  values[threadIdx.x] = in[index];
  if (threadIdx.x == 0)
    sum = 0;
  cluster.sync();
  out[index] = cluster.map_shared_rank(values, (cluster.block_rank() + 1) % 4)[threadIdx.x];
  atomicAdd(cluster.map_shared_rank(&sum, 0), values[threadIdx.x]);
  cluster.sync();
  if (cluster.thread_rank() == 0)
    sums[blockIdx.x / 4] = sum;
}

// The next two add up rows of 128 values, reading each row backwards.
extern "C" __global__ void pipelined_sum(const int *in, int *out, int rows) {
  __shared__ alignas(16) int stages[2][128];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  auto block = cg::this_thread_block();
  auto pipeline = cuda::make_pipeline(block, &state);
  int sum = 0;
#pragma unroll 1
  for (int row = 0, fetched = 0; row < rows; ++row) {
#pragma unroll 1
    for (; fetched < rows && fetched < row + 2; ++fetched) {
      pipeline.producer_acquire();
      cuda::memcpy_async(block, stages[fetched % 2], in + 128 * fetched,
                         cuda::aligned_size_t<16>(512), pipeline);
      pipeline.producer_commit();
    }
    pipeline.consumer_wait();
    sum += stages[row % 2][127 - threadIdx.x];
    pipeline.consumer_release();
  }
  out[threadIdx.x] = sum;
}

extern "C" __global__ void barrier_sum(const int *in, int *out, int rows) {
  __shared__ alignas(16) int stage[128];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  auto block = cg::this_thread_block();
  if (threadIdx.x == 0)
    init(&barrier, block.size());
  block.sync();
  int sum = 0;
#pragma unroll 1
  for (int row = 0; row < rows; ++row) {
    cuda::memcpy_async(block, stage, in + 128 * row, cuda::aligned_size_t<4>(512), barrier);
    barrier.arrive_and_wait();
    sum += stage[127 - threadIdx.x];
    barrier.arrive_and_wait();
  }
  out[threadIdx.x] = sum;
}
