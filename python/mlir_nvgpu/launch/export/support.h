/* The names have a version, so that headers of two releases can be included together. */
#ifndef NVGPU_SUPPORT_V2
#define NVGPU_SUPPORT_V2

#include <cuda.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

/* The low `bits` of `value`, as a signed and as an unsigned number. */
static inline int64_t nvgpu_v2_signed(uint64_t value, int bits) {
  return (int64_t)(value << (64 - bits)) >> (64 - bits);
}
static inline uint64_t nvgpu_v2_unsigned(int64_t value, int bits) {
  return (uint64_t)value << (64 - bits) >> (64 - bits);
}

/* Rounds down if `direction` is -1, up if it is 1, and else towards zero. */
static inline uint64_t nvgpu_v2_divide(int64_t a, int64_t b, int direction) {
  if (b == -1)
    return 0 - (uint64_t)a;
  int sign = (a < 0) == (b < 0) ? 1 : -1;
  return (uint64_t)(a / b + (a % b != 0 && sign == direction ? sign : 0));
}

static inline float nvgpu_v2_f32(int64_t bits) {
  int32_t low = (int32_t)bits;
  float value;
  memcpy(&value, &low, sizeof value);
  return value;
}
static inline double nvgpu_v2_f64(int64_t bits) {
  double value;
  memcpy(&value, &bits, sizeof value);
  return value;
}
static inline int64_t nvgpu_v2_bits_of_f32(float value) {
  int32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}
static inline int64_t nvgpu_v2_bits_of_f64(double value) {
  int64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

/* Lets the kernel have all the shared memory that the current GPU has. */
static inline CUresult nvgpu_v2_find(CUfunction *kernel, CUmodule module,
                                     const char *name) {
  CUdevice device;
  int most = 0, used = 0;
  CUresult status = cuModuleGetFunction(kernel, module, name);
  if (!status)
    status = cuCtxGetDevice(&device);
  if (!status)
    status = cuDeviceGetAttribute(
        &most, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, device);
  if (!status)
    status =
        cuFuncGetAttribute(&used, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, *kernel);
  if (!status)
    status = cuFuncSetAttribute(
        *kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most - used);
  return status;
}

static inline CUresult nvgpu_v2_allocate(CUdeviceptr *buffer, int64_t bytes,
                                         CUstream stream) {
  return bytes ? cuMemAllocAsync(buffer, (size_t)bytes, stream) : CUDA_SUCCESS;
}

static inline CUresult nvgpu_v2_free(CUdeviceptr *buffers, int count,
                                     int64_t address, CUstream stream) {
  for (int each = 0; address && each < count; ++each)
    if (buffers[each] == (CUdeviceptr)address) {
      buffers[each] = 0;
      return cuMemFreeAsync((CUdeviceptr)address, stream);
    }
  return address ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

/* `layout` has the dims, strides, box and element strides, `rank` of each. */
static inline CUresult nvgpu_v2_encode(CUtensorMap *map, int64_t address,
                                       int rank, const int64_t *layout,
                                       int type, int interleave, int swizzle,
                                       int promotion, int fill) {
  cuuint64_t dims[5], strides[5];
  cuuint32_t box[5], steps[5];
  for (int axis = 0; axis < rank; ++axis) {
    dims[axis] = (cuuint64_t)layout[axis];
    strides[axis] = (cuuint64_t)layout[rank + axis];
    box[axis] = (cuuint32_t)layout[2 * rank + axis];
    steps[axis] = (cuuint32_t)layout[3 * rank + axis];
  }
  return cuTensorMapEncodeTiled(
      map, (CUtensorMapDataType)type, (cuuint32_t)rank,
      (void *)(uintptr_t)address, dims, strides, box, steps,
      (CUtensorMapInterleave)interleave, (CUtensorMapSwizzle)swizzle,
      (CUtensorMapL2promotion)promotion, (CUtensorMapFloatOOBfill)fill);
}

/* `shape` has the grid, the block, the cluster and the shared bytes. */
static inline CUresult nvgpu_v2_launch(CUfunction kernel, const int64_t *shape,
                                       int early, void **parameters,
                                       CUstream stream) {
  unsigned sizes[10];
  for (int each = 0; each < 10; ++each) {
    if (shape[each] < 0 || shape[each] > INT32_MAX)
      return CUDA_ERROR_INVALID_VALUE;
    sizes[each] = (unsigned)shape[each];
  }
  CUlaunchAttribute attributes[2];
  memset(attributes, 0, sizeof attributes);
  unsigned count = 0;
  if (sizes[6] || sizes[7] || sizes[8]) {
    attributes[0].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attributes[0].value.clusterDim.x = sizes[6];
    attributes[0].value.clusterDim.y = sizes[7];
    attributes[0].value.clusterDim.z = sizes[8];
    count = 1;
  }
  if (early) {
    attributes[count].id =
        CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attributes[count++].value.programmaticStreamSerializationAllowed = 1;
  }
  CUlaunchConfig config = {sizes[0], sizes[1], sizes[2], sizes[3],   sizes[4],
                           sizes[5], sizes[9], stream,   attributes, count};
  return cuLaunchKernelEx(&config, kernel, parameters, NULL);
}

#endif
