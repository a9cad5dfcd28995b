// The second warp hands rows of 32 values to the first, which adds them up backwards.
#include <cuda/barrier>

// Before sm_90, libcu++ polls with test_wait, and counts extra arrivals with noComplete.
extern "C" __global__ void handoff_mbarrier(const int *in, int *out, int rows) {
  __shared__ int row[32];
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (threadIdx.x == 0)
    init(&barrier, 96);
  __syncthreads();
#pragma unroll 1
  for (int i = 0; i < rows; ++i) {
    if (threadIdx.x >= 32)
      row[threadIdx.x - 32] = in[32 * i + threadIdx.x - 32];
    barrier.wait(barrier.arrive(threadIdx.x >= 32 ? 2 : 1));
    if (threadIdx.x < 32)
      out[threadIdx.x] += row[31 - threadIdx.x];
    barrier.wait(barrier.arrive(threadIdx.x >= 32 ? 1 : 2));
  }
}
