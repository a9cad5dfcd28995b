// The command is native because Python takes longer to start than the compiler.
// It opens the library at run time, so that the tools that repair a wheel see
// no dependency and leave it as it is.

#include "mlir-nvgpu-c/Compiler.h"

#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
  void *library = dlopen("libNVGPUCompiler.so", RTLD_LAZY);
  if (!library) {
    fprintf(stderr, "nvgpu-opt: %s; reinstall mlir-nvgpu\n", dlerror());
    return 1;
  }
  return reinterpret_cast<decltype(&nvgpuOptMain)>(
      dlsym(library, "nvgpuOptMain"))(argc, argv);
}
