// The float ops that are one instruction: fma, and those of f32 that `afn` lets
// approximate.

#include "Families.h"
#include "mlir/Conversion/LLVMCommon/VectorPattern.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::nv;

template <typename Op>
static LogicalResult approximate(Op op, typename Op::Adaptor adaptor,
                                 Emitter &emitter) {
  if (!arith::bitEnumContainsAll(op.getFastmath(), arith::FastMathFlags::afn) ||
      !getElementTypeOrSelf(op.getType()).isF32())
    return failure();
  StringRef name = isa<math::Exp2Op>(*op)   ? "ex2.approx.ftz"
                   : isa<math::TanhOp>(*op) ? "tanh.approx"
                   : isa<math::SqrtOp>(*op) ? "sqrt.approx"
                                            : "div.approx.ftz";
  bool isVector = isa<VectorType>(op.getType());
  auto operands = llvm::map_to_vector(adaptor.getOperands(), [&](Value value) {
    return isVector ? emitter.unpackVector(value) : SmallVector<Value>{value};
  });
  SmallVector<Value> results = operands.front();
  for (auto [place, result] : llvm::enumerate(results)) {
    InlinePtx ptx(emitter);
    std::string registers = ptx.result(result.getType());
    for (const SmallVector<Value> &operand : operands)
      registers += ", " + ptx.input(operand[place]);
    ptx.line("{0}.f32 {1};", name, registers);
    result = ptx.emit(/*pure=*/true).front();
  }
  if (!isVector)
    return emitter.replaceWith(results);
  return emitter.replaceWith(
      emitter.packVector(emitter.converter.convertType(op.getType()), results));
}

/// libdevice's would round halves twice.
static LogicalResult lowerFma(math::FmaOp op, math::FmaOp::Adaptor adaptor,
                              Emitter &emitter) {
  if (!LLVM::isCompatibleFloatingPointType(getElementTypeOrSelf(op.getType())))
    return failure();
  return LLVM::detail::vectorOneToOneRewrite(
      op, LLVM::FMAOp::getOperationName(), adaptor.getOperands(), {}, {},
      emitter.converter, emitter.rewriter);
}

void nv::addFastMathLowerings(const LLVMTypeConverter &converter,
                              RewritePatternSet &patterns) {
  addLowerings(converter, patterns, approximate<math::Exp2Op>,
               approximate<math::TanhOp>, approximate<math::SqrtOp>,
               approximate<arith::DivFOp>, lowerFma);
}
