#include "CommonToLLVM.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/IndexToLLVM/IndexToLLVM.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::nv;

/// LLVM gives each 4-bit element a byte, where the nvgpu ops pack two.
static LogicalResult checkPackedAccesses(Operation *root) {
  WalkResult walk = root->walk([](Operation *op) {
    if (isa_and_nonnull<NVGPUDialect>(op->getDialect()) ||
        !(hasEffect<MemoryEffects::Read>(op) ||
          hasEffect<MemoryEffects::Write>(op)))
      return WalkResult::advance();
    for (Type type : op->getOperandTypes())
      if (auto memref = dyn_cast<BaseMemRefType>(type);
          memref && getStorageBits(memref.getElementType()) == 4) {
        op->emitOpError() << "cannot address the packed elements of " << memref
                          << "; access a memref of i8 and use vector.bitcast";
        return WalkResult::interrupt();
      }
    return WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

LogicalResult nv::convertAllToLLVM(Operation *root,
                                   LLVMTypeConverter &converter,
                                   RewritePatternSet patterns,
                                   const ConversionTarget &target,
                                   StringRef where) {
  if (failed(checkPackedAccesses(root)))
    return failure();
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  index::populateIndexToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
  populateFuncToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns,
                                       /*approximateLog1p=*/false);
  populateVectorToLLVMConversionPatterns(converter, patterns);

  // A pattern that refuses its op has said why; the driver's words add nothing.
  bool isExplained = false;
  ScopedDiagnosticHandler handler(root->getContext(), [&](Diagnostic &error) {
    bool isDrivers = StringRef(error.str()).starts_with("failed to legalize");
    bool isRedundant = isDrivers && isExplained;
    isExplained |= error.getSeverity() == DiagnosticSeverity::Error;
    return success(isRedundant);
  });
  if (failed(applyPartialConversion(root, target, std::move(patterns))) ||
      isExplained)
    return failure();

  SmallVector<UnrealizedConversionCastOp> casts;
  WalkResult walk = root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto cast = dyn_cast<UnrealizedConversionCastOp>(op)) {
      casts.push_back(cast);
    } else if (op != root && !target.isLegal(op)) {
      InFlightDiagnostic error = op->emitOpError();
      error << "cannot be compiled " << where;
      if (op->getNumOperands() || op->getNumResults())
        error.attachNote() << "its types are "
                           << FunctionType::get(op->getContext(),
                                                op->getOperandTypes(),
                                                op->getResultTypes());
      return WalkResult::interrupt();
    }
    return WalkResult::advance();
  });
  if (walk.wasInterrupted())
    return failure();
  SmallVector<UnrealizedConversionCastOp> remaining;
  reconcileUnrealizedCasts(casts, &remaining);
  if (!remaining.empty())
    return emitError(remaining.front().getLoc())
           << "a cast from " << remaining.front()->getOperandTypes() << " to "
           << remaining.front()->getResultTypes() << " cannot be compiled "
           << where;
  return success();
}
