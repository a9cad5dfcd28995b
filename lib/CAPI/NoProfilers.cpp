// MLIR's C API gives every ExecutionEngine the profilers' listeners that LLVM
// was built with. perf's writes all machine code under ~/.debug and aborts if
// it cannot, so these are linked in their place.

#include "llvm/ExecutionEngine/JITEventListener.h"

using llvm::JITEventListener;

#if LLVM_USE_PERF
JITEventListener *JITEventListener::createPerfJITEventListener() {
  return nullptr;
}
#endif

#if LLVM_USE_INTEL_JITEVENTS
JITEventListener *JITEventListener::createIntelJITEventListener() {
  return nullptr;
}
#endif
