#include "mlir-nvgpu/Analysis/Kernels.h"

#include "mlir-nvgpu/Analysis/Callers.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

Operation *nv::getEnclosingKernel(Operation *op) {
  do
    op = op->getParentOp();
  while (op && !isa<gpu::LaunchOp, FunctionOpInterface>(op));
  return op;
}

bool nv::isKernel(Operation *op) {
  if (auto function = dyn_cast<gpu::GPUFuncOp>(op))
    return function.isKernel();
  auto function = dyn_cast<FunctionOpInterface>(op);
  if (!function)
    return isa<gpu::LaunchOp>(op);
  auto stop = [](gpu::LaunchOp) { return WalkResult::interrupt(); };
  return !function.isExternal() && !UnseenCallers::appliesTo(op) &&
         op->getName().getDialectNamespace() == "func" &&
         !op->walk(stop).wasInterrupted() &&
         (!op->getParentOp() ||
          SymbolTable::symbolKnownUseEmpty(op, op->getParentOp()));
}

SmallVector<Operation *> nv::findKernels(Operation *root) {
  SmallVector<Operation *> kernels;
  root->walk([&](Operation *op) {
    if (isKernel(op))
      kernels.push_back(op);
  });
  return kernels;
}

std::optional<std::array<int64_t, 3>> nv::getBlockSize(Operation *kernel) {
  if (auto function = dyn_cast_or_null<gpu::GPUFuncOp>(kernel))
    if (auto size = function.getKnownBlockSize())
      return {{(*size)[0], (*size)[1], (*size)[2]}};
  auto launch = dyn_cast_or_null<gpu::LaunchOp>(kernel);
  if (!launch)
    return std::nullopt;
  std::array<int64_t, 3> size;
  gpu::KernelDim3 operands = launch.getBlockSizeOperandValues();
  for (auto [dim, value] :
       llvm::zip(size, std::array{operands.x, operands.y, operands.z})) {
    dim = getConstantIntValue(value).value_or(0);
    if (dim < 1 || dim > 1024)
      return std::nullopt;
  }
  return size;
}

std::optional<std::array<int64_t, 3>> nv::getClusterSize(Operation *kernel) {
  auto launch = dyn_cast<gpu::LaunchOp>(kernel);
  if (!launch || !launch.hasClusterSize())
    return std::nullopt;
  auto x = getConstantIntValue(launch.getClusterSizeX()),
       y = getConstantIntValue(launch.getClusterSizeY()),
       z = getConstantIntValue(launch.getClusterSizeZ());
  if (x > 0 && y > 0 && z > 0)
    return {{*x, *y, *z}};
  return std::nullopt;
}

int64_t nv::countThreads(Operation *kernel) {
  auto size = getBlockSize(kernel);
  return size ? llvm::product_of(*size) : 0;
}

bool nv::isWorkgroupAttribution(Value value) {
  Operation *owner = value.getParentBlock()->getParentOp();
  if (auto launch = dyn_cast_or_null<gpu::LaunchOp>(owner))
    return llvm::is_contained(launch.getWorkgroupAttributions(), value);
  auto function = dyn_cast_or_null<gpu::GPUFuncOp>(owner);
  return function &&
         llvm::is_contained(function.getWorkgroupAttributions(), value);
}

Value nv::createThreadNumber(OpBuilder &builder, Location loc) {
  Value number = gpu::ThreadIdOp::create(builder, loc, gpu::Dimension::z);
  for (gpu::Dimension axis : {gpu::Dimension::y, gpu::Dimension::x}) {
    number = arith::MulIOp::create(builder, loc, number,
                                   gpu::BlockDimOp::create(builder, loc, axis));
    number = arith::AddIOp::create(builder, loc, number,
                                   gpu::ThreadIdOp::create(builder, loc, axis));
  }
  return number;
}

Value nv::createThreadCount(OpBuilder &builder, Location loc) {
  Value count = gpu::BlockDimOp::create(builder, loc, gpu::Dimension::z);
  for (gpu::Dimension axis : {gpu::Dimension::y, gpu::Dimension::x})
    count = arith::MulIOp::create(builder, loc, count,
                                  gpu::BlockDimOp::create(builder, loc, axis));
  return count;
}
