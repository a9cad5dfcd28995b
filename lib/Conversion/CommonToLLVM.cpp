#include "CommonToLLVM.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/IndexToLLVM/IndexToLLVM.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::nv;

/// Refuses an op that upstream's patterns would convert to something else.
static LogicalResult checkConvertible(Operation *op) {
  if (auto truncation = dyn_cast<arith::TruncFOp>(op);
      truncation && truncation.getRoundingmode())
    return op->emitOpError()
           << "cannot round to " << truncation.getType() << " in the mode "
           << stringifyEnum(*truncation.getRoundingmode());
  if (isa<gpu::AllReduceOp>(op))
    return op->emitOpError("needs a body of one block");
  if (auto update = dyn_cast<memref::GenericAtomicRMWOp>(op);
      update && !update.getType().isInteger())
    return op->emitOpError(
        "works only on integers; use memref.atomic_rmw, or a view of integers");
  if (isa_and_nonnull<NVGPUDialect>(op->getDialect()) ||
      !(hasEffect<MemoryEffects::Read>(op) ||
        hasEffect<MemoryEffects::Write>(op)))
    return success();
  for (Type type : op->getOperandTypes()) {
    auto memref = dyn_cast<BaseMemRefType>(type);
    if (!memref || !memref.getElementType().isIntOrFloat())
      continue;
    // LLVM pads a scalar to whole bytes, but packs the elements of a vector.
    int64_t bits = getStorageBits(memref.getElementType());
    if (bits == 4)
      return op->emitOpError()
             << "cannot address the packed elements of " << memref
             << "; access a memref of i8 and use vector.bitcast";
    if (bits == 0 && op->getName().getDialectNamespace() == "vector")
      return op->emitOpError()
             << "cannot move a vector to or from " << memref
             << ", whose elements are padded; use a memref of i8";
  }
  return success();
}

/// An alloca that is not at the start of its function takes new stack space on
/// each turn of a loop, and never becomes registers.
static void hoistAllocas(Operation *root) {
  root->walk([](memref::AllocaOp buffer) {
    auto function = buffer->getParentOfType<FunctionOpInterface>();
    if (function && buffer->getNumOperands() == 0 &&
        !buffer->getBlock()->isEntryBlock())
      buffer->moveBefore(&function.front().front());
  });
}

/// Some builds of MLIR assert that an integer in memory has whole bytes.
template <typename Op>
static LogicalResult lowerNarrowAccess(Op op, typename Op::Adaptor adaptor,
                                       Emitter &emitter) {
  MemRefType memref = op.getMemRefType();
  auto type = dyn_cast<IntegerType>(memref.getElementType());
  if (!type || type.getWidth() >= 8 || !memref.isStrided())
    return failure();
  Value address =
      emitter.address(memref, adaptor.getMemref(), adaptor.getIndices());
  if constexpr (std::is_same_v<Op, memref::LoadOp>)
    return emitter.replaceWith(
        emitter.create<LLVM::LoadOp>(emitter.intType(type.getWidth()), address)
            .getResult());
  else
    emitter.create<LLVM::StoreOp>(adaptor.getValue(), address);
  return emitter.replaceWith();
}

/// A shared buffer is one static variable, however often its op runs.
template <typename Op>
static LogicalResult lowerAllocation(Op op, typename Op::Adaptor,
                                     Emitter &emitter) {
  MemRefType type = op.getType();
  bool isShared = isSharedSpace(type.getMemorySpace());
  if (!isShared && std::is_same_v<Op, memref::AllocaOp>)
    return failure();
  if (!isShared)
    return op.emitOpError() << "in a kernel must be in shared memory; use "
                               "memref.alloca for a buffer of one thread";
  Type element = emitter.converter.convertType(type.getElementType());
  if (!type.hasStaticShape() || !type.getLayout().isIdentity() || !element)
    return op.emitOpError() << "in shared memory needs a static shape and no "
                               "layout; use gpu.dynamic_shared_memory";
  int64_t count = type.getNumElements();
  if (getStorageBits(type.getElementType()) == 4)
    count = llvm::divideCeil(count, 2);
  Value buffer = emitter.createSharedVariable(
      "buffer", LLVM::LLVMArrayType::get(element, count),
      op.getAlignment().value_or(0));
  return emitter.replaceWith(Value(MemRefDescriptor::fromStaticShape(
      emitter.rewriter, emitter.loc, emitter.converter, type, buffer)));
}

static LogicalResult lowerDealloc(memref::DeallocOp, memref::DeallocOp::Adaptor,
                                  Emitter &emitter) {
  return emitter.replaceWith();
}

void nv::addKernelAllocationLowerings(const LLVMTypeConverter &converter,
                                      RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerAllocation<memref::AllocOp>,
               lowerAllocation<memref::AllocaOp>, lowerDealloc);
}

LogicalResult nv::replaceWithCheck(Emitter &emitter, Value condition,
                                   function_ref<void()> stop) {
  ConversionPatternRewriter &rewriter = emitter.rewriter;
  Block *before = emitter.op->getBlock();
  Block *after = rewriter.splitBlock(before, emitter.op->getIterator());
  Block *failing = rewriter.createBlock(after);
  stop();
  emitter.create<LLVM::UnreachableOp>();
  rewriter.setInsertionPointToEnd(before);
  emitter.create<LLVM::CondBrOp>(condition, after, failing);
  return emitter.replaceWith();
}

LogicalResult nv::convertAllToLLVM(Operation *root,
                                   LLVMTypeConverter &converter,
                                   RewritePatternSet patterns,
                                   const ConversionTarget &target,
                                   StringRef where) {
  if (root->walk(
              [](Operation *op) -> WalkResult { return checkConvertible(op); })
          .wasInterrupted())
    return failure();
  hoistAllocas(root);
  addLowerings(converter, patterns, lowerNarrowAccess<memref::LoadOp>,
               lowerNarrowAccess<memref::StoreOp>);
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
