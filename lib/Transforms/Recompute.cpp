#include "mlir-nvgpu/Transforms/Recompute.h"

#include "mlir-nvgpu/Dialect/NVGPU.h"

using namespace mlir;
using namespace mlir::nv;

Value nv::recompute(OpBuilder &builder, Value value, Operation *scope,
                    IRMapping &mapping) {
  if (mapping.contains(value) ||
      !scope->isAncestor(value.getParentBlock()->getParentOp()))
    return mapping.lookupOrDefault(value);
  Operation *op = value.getDefiningOp();
  if (!op || !isMemoryEffectFree(op) || op->getNumRegions() ||
      op->hasTrait<TileLevel>() ||
      !recomputeAll(builder, op->getOperands(), scope, mapping))
    return {};
  builder.clone(*op, mapping);
  return mapping.lookup(value);
}

bool nv::recomputeAll(OpBuilder &builder, ValueRange values, Operation *scope,
                      IRMapping &mapping) {
  return llvm::all_of(values, [&](Value value) {
    return recompute(builder, value, scope, mapping);
  });
}
