#include "mlir-nvgpu-c/Compiler.h"

int main(int argc, char **argv) { return nvgpuOptMain(argc, argv); }
