// A libcuda.so.1 that answers as an H100 would and runs nothing, so that the host's share of a
// launch can be timed with no GPU.

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

long launches;

static int succeed(void) { return 0; }

#define IGNORE(name) int name(void) { return 0; }
#define ANSWER(name, type, value) int name(type *result) { *result = value; return 0; }

IGNORE(cuCtxSetCurrent) IGNORE(cuCtxGetLimit) IGNORE(cuCtxSetLimit)
IGNORE(cuFuncSetAttribute) IGNORE(cuFuncSetCacheConfig) IGNORE(cuGetErrorString)
IGNORE(cuModuleUnload) IGNORE(cuPointerGetAttributes)
IGNORE(cuTensorMapEncodeTiled) IGNORE(cuTensorMapReplaceAddress)
ANSWER(cuDriverGetVersion, int, 13000)
ANSWER(cuDeviceGet, int, 0) ANSWER(cuCtxGetDevice, int, 0) ANSWER(cuDeviceGetName, char, 0)
ANSWER(cuCtxGetCurrent, intptr_t, 1) ANSWER(cuDevicePrimaryCtxRetain, intptr_t, 1)
ANSWER(cuModuleGetFunction, intptr_t, 1)
ANSWER(cuMemAllocFromPoolAsync, intptr_t, 1 << 20)

// As with the real one, only the process that started the driver can use it.
static pid_t starter;
enum { kNotInitialized = 3 };

int cuInit(void) {
  starter = starter ? starter : getpid();
  return starter == getpid() ? 0 : kNotInitialized;
}

int cuDeviceGetCount(int *count) {
  *count = 1;
  return starter == getpid() ? 0 : kNotInitialized;
}

int cuModuleLoadData(intptr_t *module) {
  *module = 1;
  return starter == getpid() ? 0 : kNotInitialized;
}

int cuDeviceGetAttribute(int *result, int attribute) {
  enum { kMajor = 75, kMinor = 76, kMultiprocessors = 16 };
  *result = attribute == kMajor ? 9 : attribute == kMinor ? 0
          : attribute == kMultiprocessors ? 132 : 232448;
  return 0;
}

int cuFuncGetAttribute(int *result, int attribute) {
  enum { kMaxThreads = 0 };
  *result = attribute == kMaxThreads ? 1024 : 0;
  return 0;
}

int cuPointerGetAttribute(void *result, int attribute, uint64_t address) {
  enum { kDevicePointer = 3 };
  if (attribute == kDevicePointer)
    *(uint64_t *)result = address;
  else
    *(int *)result = 0;
  return 0;
}

int cuStreamIsCapturing(void *stream, int *status) { return *status = 0; }

int cuLaunchKernelEx(void) {
  ++launches;
  return 0;
}

int cuGetProcAddress_v2(const char *name, void **result, int version, uint64_t flags,
                        int *status) {
  if (status)
    *status = 0;
  void *own = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  *result = own ? own : (void *)succeed;
  return 0;
}

// The name under which the bindings ask for it.
int cuGetProcAddress(const char *, void **, int, uint64_t, int *)
    __attribute__((alias("cuGetProcAddress_v2")));
