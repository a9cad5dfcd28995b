// The f32 ops that are one instruction once `afn` lets them approximate.

#include "Families.h"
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

void nv::addFastMathLowerings(const LLVMTypeConverter &converter,
                              RewritePatternSet &patterns) {
  addLowerings(converter, patterns, approximate<math::Exp2Op>,
               approximate<math::TanhOp>, approximate<arith::DivFOp>);
}
