// Device functions, local, constant and global variables, printf and assert.
#include <cassert>
#include <cstdio>

struct Span {
  short low;
  double mean;
  int high;
};

__device__ __noinline__ void sortInPlace(int *values, int count) {
#pragma unroll 1
  for (int next = 1; next < count; ++next)
#pragma unroll 1
    for (int i = next; i > 0 && values[i - 1] > values[i]; --i) {
      int larger = values[i - 1];
      values[i - 1] = values[i];
      values[i] = larger;
    }
}

__device__ __noinline__ Span summarize(int *values, int count) {
  if (count == 0)
    return {0, 0.0, 0};
  sortInPlace(values, count);
  return {short(values[0]), 0.5 * (values[0] + values[count - 1]), values[count - 1]};
}

__device__ __noinline__ double width(Span span) { return span.high - span.low + span.mean; }

// Thread t sorts t % 9 values twice with one function: in local and in shared memory.
extern "C" __global__ void sort_rows(const int *in, int *sorted, double *widths) {
  __shared__ int rows[64][8];
  int own[8], count = threadIdx.x % 9;
  for (int i = 0; i < 8; ++i)
    own[i] = rows[threadIdx.x][i] = in[8 * threadIdx.x + i];
  widths[threadIdx.x] = width(summarize(own, count));
  sortInPlace(rows[threadIdx.x], count);
  for (int i = 0; i < 8; ++i)
    sorted[8 * threadIdx.x + i] = own[i] + rows[threadIdx.x][i];
}

__constant__ float weights[4] = {0.5f, -1.25f, 3.0f};
__device__ short primes[2][3] = {{2, 3, 5}, {7, 11, -13}};
__device__ short *chosen[2] = {&primes[1][1], &primes[0][0]};
__device__ int launches;

extern "C" __global__ void read_tables(float *out) {
  int t = threadIdx.x;
  out[t] = weights[t] + chosen[t % 2][t / 2] + 100 * launches;
  __syncthreads();
  if (t == 0)
    ++launches;
}

extern "C" __global__ void collatz(const unsigned long long *starts, int *steps) {
  int count = 0;
  for (auto value = starts[threadIdx.x]; value != 1; ++count)
    value = value % 2 ? 3 * value + 1 : value / 2;
  steps[threadIdx.x] = count;
}

extern "C" __global__ void greet(int number, double real) {
  if (threadIdx.x == 1)
    printf("%s %d|%5u|%-4x|%lld|%c|%.3f|%e|%g|100%%\n", "thread", number, threadIdx.x, 255,
           1ll << 40, 'z', real, real, float(real));
}

extern "C" __global__ void require_positive(const int *in) {
  assert(in[threadIdx.x] > 0);
}

extern "C" __global__ void reverse_without_barrier(int *data) {
  __shared__ int staging[64];
  staging[threadIdx.x] = data[threadIdx.x];
  data[threadIdx.x] = staging[63 - threadIdx.x];
}

__device__ __noinline__ int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

extern "C" __global__ void recursive(int *out) { *out = fibonacci(*out); }

extern "C" __global__ void indirect(int (*function)(int), int *out) { *out = function(*out); }
