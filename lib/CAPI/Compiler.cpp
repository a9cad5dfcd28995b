#include "mlir-nvgpu-c/Compiler.h"

#include "mlir-nvgpu/Dialect/Types.h"
#include "mlir-nvgpu/Pipelines/Nesting.h"
#include "mlir-nvgpu/Pipelines/Opt.h"
#include "mlir-nvgpu/Pipelines/Pipelines.h"
#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"

#include <mutex>

using namespace mlir;

void nvgpuRegisterDialects(MlirDialectRegistry registry) {
  nv::registerDialects(*unwrap(registry));
}

void nvgpuRegisterPasses() {
  static std::once_flag registered;
  std::call_once(registered, nv::registerPasses);
}

int nvgpuOptMain(int argc, char **argv) {
  nvgpuRegisterPasses();
  return nv::runOpt(argc, argv);
}

intptr_t nvgpuFindDeepNesting(MlirStringRef text, MlirStringCallback callback,
                              void *userData) {
  std::optional<nv::TextError> error = nv::findDeepNesting(unwrap(text));
  if (!error)
    return -1;
  callback(wrap(StringRef(error->message)), userData);
  return error->offset;
}

MlirLogicalResult nvgpuTranslateKernels(MlirOperation module, bool toPtx,
                                        MlirStringRef libdevice,
                                        MlirStringCallback callback,
                                        void *userData) {
  std::optional<std::string> text = nv::translateKernels(
      unwrap(module), toPtx ? nv::Output::PTX : nv::Output::LLVM,
      unwrap(libdevice));
  if (text)
    callback(wrap(StringRef(*text)), userData);
  return wrap(success(text.has_value()));
}

int nvgpuGetTensorMapDataType(MlirType element) {
  return nv::getTensorMapDataType(unwrap(element)).value_or(-1);
}
