#include "HostSide.h"

#include "mlir-nvgpu/Analysis/WmmaOps.h"
#include "mlir-nvgpu/Dialect/Types.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::nv;

static LogicalResult checkLaunch(gpu::LaunchFuncOp launch,
                                 gpu::GPUModuleOp device) {
  if (launch.getKernelModuleName() != device.getName())
    return launch.emitOpError("must launch a kernel of a top-level gpu.module");
  for (Type type : launch.getKernelOperands().getTypes()) {
    auto memref = dyn_cast<BaseMemRefType>(type);
    if (memref ? !isGlobalSpace(memref.getMemorySpace())
               : isa<MBarrierGroupType, WarpgroupMatrixDescriptorType,
                     WarpgroupAccumulatorType>(type))
      return emitError(launch.getLoc())
             << "the host cannot pass " << type
             << " to a kernel; make it inside the kernel";
    if (type.isInteger() && !type.isInteger(1) &&
        (getStorageBits(type) < 8 || getStorageBits(type) > 64))
      return emitError(launch.getLoc())
             << "the host cannot pass " << type
             << " to a kernel; extend it to 8, 16, 32 or 64 bits";
  }
  return success();
}

LogicalResult nv::checkLaunches(ModuleOp module, gpu::GPUModuleOp device) {
  WalkResult walk = module.walk([&](gpu::LaunchFuncOp launch) -> WalkResult {
    return checkLaunch(launch, device);
  });
  return failure(walk.wasInterrupted());
}

static DenseI32ArrayAttr getConstantSize(gpu::KernelDim3 size) {
  SmallVector<int32_t> dims;
  for (Value dim : {size.x, size.y, size.z})
    if (APInt value; matchPattern(dim, m_ConstantInt(&value)) &&
                     value.isStrictlyPositive() && value.isIntN(31))
      dims.push_back(value.getSExtValue());
  return dims.size() == 3 ? DenseI32ArrayAttr::get(size.x.getContext(), dims)
                          : nullptr;
}

void nv::recordLaunchSizes(ModuleOp module, gpu::GPUModuleOp device) {
  // Older IR spells the claims with the dialect's prefix.
  for (auto kernel : device.getOps<gpu::GPUFuncOp>())
    for (StringRef name : {"gpu.known_block_size", "gpu.known_grid_size",
                           "gpu.known_cluster_size"})
      if (Attribute claim = kernel->removeAttr(name))
        kernel->setAttr(name.drop_front(strlen("gpu.")), claim);
  SymbolTable symbols(device);
  llvm::MapVector<gpu::GPUFuncOp, DenseI32ArrayAttr> sizes;
  module.walk([&](gpu::LaunchFuncOp launch) {
    auto kernel = symbols.lookup<gpu::GPUFuncOp>(launch.getKernelName());
    if (!kernel)
      return;
    DenseI32ArrayAttr size =
        getConstantSize(launch.getBlockSizeOperandValues());
    if (auto [entry, isFirst] = sizes.try_emplace(kernel, size);
        entry->second != size)
      entry->second = {};
    if (kernel.getKnownGridSizeAttr() !=
        getConstantSize(launch.getGridSizeOperandValues()))
      kernel.removeKnownGridSizeAttr();
    if (!launch.hasClusterSize() ||
        kernel.getKnownClusterSizeAttr() !=
            getConstantSize(launch.getClusterSizeOperandValues()))
      kernel.removeKnownClusterSizeAttr();
  });
  for (auto [kernel, size] : sizes)
    if (size && !kernel.getKnownBlockSize())
      kernel.setKnownBlockSizeAttr(size);
}

LogicalResult nv::checkNoWmmaOnHost(ModuleOp module) {
  for (Operation &function : *module.getBody()) {
    Operation *first = nullptr;
    function.walk([&](Operation *op) {
      if (!first && isWmmaOp(op) && !op->getParentOfType<gpu::GPUModuleOp>())
        first = op;
    });
    auto symbol = dyn_cast<SymbolOpInterface>(function);
    // A helper that nothing uses is neither host code nor device code.
    if (!first ||
        (symbol && symbol.isPrivate() && symbol.symbolKnownUseEmpty(module)))
      continue;
    InFlightDiagnostic error = first->emitOpError();
    error << "is run by a warp of the GPU, but here it is in host code";
    error.attachNote(function.getLoc())
        << "put it in a gpu.launch or a gpu.func, with a block of 32 threads "
           "or a multiple, or call this function only from one of those";
    return error;
  }
  return success();
}
