#include "HostGuards.h"

#include "mlir-nvgpu/Dialect/Types.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Index/IR/IndexOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::arith;

constexpr int64_t kMaxStackBytes = 1 << 20;

static void guardDivision(ImplicitLocOpBuilder &b, Operation *op,
                          bool isSigned) {
  Value divisor = op->getOperand(1);
  auto vector = dyn_cast<VectorType>(divisor.getType());
  if (getConstantIntValue(divisor).value_or(0) > 0 ||
      (vector && vector.getRank() != 1))
    return;
  Type element = getElementTypeOrSelf(divisor);
  unsigned bits = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  auto differs = [&](Value value, const APInt &number) -> Value {
    TypedAttr constant = b.getIntegerAttr(element, number);
    if (vector)
      constant = DenseElementsAttr::get(vector, Attribute(constant));
    return CmpIOp::create(b, CmpIPredicate::ne, value,
                          ConstantOp::create(b, constant));
  };
  Value isSafe = differs(divisor, APInt::getZero(bits));
  if (isSigned) {
    Value isOrdinary =
        differs(op->getOperand(0), APInt::getSignedMinValue(bits));
    isSafe = AndIOp::create(
        b, isSafe,
        OrIOp::create(b, isOrdinary,
                      differs(divisor, APInt::getAllOnes(bits))));
  }
  if (vector)
    isSafe = vector::ReductionOp::create(b, vector::CombiningKind::AND, isSafe);
  cf::AssertOp::create(b, isSafe,
                       "an integer division is by zero, or overflows");
}

static void guardCopy(ImplicitLocOpBuilder &b, memref::CopyOp copy) {
  auto from = dyn_cast<MemRefType>(copy.getSource().getType());
  auto to = dyn_cast<MemRefType>(copy.getTarget().getType());
  for (int64_t dim = 0; from && to && dim < from.getRank(); ++dim) {
    if (!from.isDynamicDim(dim) && !to.isDynamicDim(dim))
      continue;
    Value size = memref::DimOp::create(b, copy.getSource(), dim);
    cf::AssertOp::create(
        b,
        CmpIOp::create(b, CmpIPredicate::eq, size,
                       memref::DimOp::create(b, copy.getTarget(), dim)),
        "memref.copy needs two memrefs of the same shape");
  }
}

LogicalResult nv::guardHostCode(ModuleOp module) {
  WalkResult walk = module.walk([](Operation *op) -> WalkResult {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    bool isSigned = isa<DivSIOp, RemSIOp, index::DivSOp, index::RemSOp>(op);
    if (isSigned || isa<DivUIOp, RemUIOp, index::DivUOp, index::RemUOp>(op))
      guardDivision(b, op, isSigned);
    if (auto copy = dyn_cast<memref::CopyOp>(op))
      guardCopy(b, copy);
    if (auto buffer = dyn_cast<memref::AllocaOp>(op);
        buffer && buffer.getType().hasStaticShape())
      if (int64_t bytes = buffer.getType().getNumElements() *
                          getStorageBits(buffer.getType().getElementType()) / 8;
          bytes > kMaxStackBytes)
        return op->emitOpError() << "takes " << bytes
                                 << " bytes of the host's stack, but may take "
                                 << kMaxStackBytes << "; use memref.alloc";
    return success();
  });
  return failure(walk.wasInterrupted());
}
