#include "Structured.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotModuleBufferize.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;
using namespace mlir::nv;

/// Frees a buffer at the end of its block, unless it is passed on.
static void freeIfLocal(memref::AllocOp buffer) {
  if (llvm::any_of(getAllUsers(buffer),
                   [](Operation *user) {
                     return isa<memref::DeallocOp, CallOpInterface>(user) ||
                            user->hasTrait<OpTrait::IsTerminator>() ||
                            (!isa<ViewLikeOpInterface>(user) &&
                             llvm::any_of(user->getResultTypes(),
                                          llvm::IsaPred<BaseMemRefType>));
                   }) ||
      !buffer->getParentRegion()->hasOneBlock())
    return;
  OpBuilder builder(buffer->getBlock()->getTerminator());
  memref::DeallocOp::create(builder, buffer.getLoc(), buffer);
}

static LogicalResult decomposeSoftmax(linalg::SoftmaxOp op,
                                      PatternRewriter &rewriter) {
  ShapedType type = op.getInputOperandType();
  if (!op.hasPureTensorSemantics() || !isa<FloatType>(type.getElementType()) ||
      type != op.getOutputOperandType())
    return failure();
  // A sum in 16 bits would stop growing after some hundred terms.
  if (type.getElementTypeBitWidth() < 32) {
    Value wide =
        arith::ExtFOp::create(rewriter, op.getLoc(),
                              type.clone(rewriter.getF32Type()), op.getInput());
    auto exact = linalg::SoftmaxOp::create(
        rewriter, op.getLoc(), wide.getType(), wide, wide, op.getDimension());
    rewriter.replaceOpWithNewOp<arith::TruncFOp>(op, type, exact->getResult(0));
    return success();
  }
  FailureOr<SmallVector<Value>> results = op.decomposeOperation(rewriter);
  if (succeeded(results))
    rewriter.replaceOp(op, *results);
  return results;
}

static void rewrite(RewriterBase &rewriter, func::FuncOp function,
                    RewritePatternSet patterns) {
  (void)applyPatternsGreedily(
      function, std::move(patterns),
      GreedyRewriteConfig().setListener(
          dyn_cast_or_null<RewriterBase::Listener>(rewriter.getListener())));
}

Verdict nv::bufferizePayload(RewriterBase &rewriter, Operation *root) {
  if (!isa<ModuleOp>(root))
    return refuse(root, "it is not a module");
  auto isTensor = llvm::IsaPred<TensorType>;
  SetVector<func::FuncOp> functions;
  bool hasTiles = false;
  root->walk([&](Operation *op) {
    hasTiles |= op->hasTrait<TileLevel>();
    if (auto function = op->getParentOfType<func::FuncOp>();
        function && llvm::any_of(op->getOperandTypes(), isTensor))
      functions.insert(function);
  });
  // Register tiles are tensors too, and must stay so.
  if (functions.empty() || hasTiles)
    return std::nullopt;
  DenseSet<Operation *> older;
  for (func::FuncOp function : functions) {
    RewritePatternSet toGenerics(root->getContext());
    linalg::populateElementwiseToLinalgConversionPatterns(toGenerics);
    toGenerics.add(decomposeSoftmax);
    rewrite(rewriter, function, std::move(toGenerics));
    for (BlockArgument argument : function.getArguments())
      if (isTensor(argument.getType()))
        function.setArgAttr(
            argument.getArgNumber(),
            bufferization::BufferizationDialect::kWritableAttrName,
            rewriter.getBoolAttr(false));
    function.walk([&](memref::AllocOp buffer) { older.insert(buffer); });
  }

  bufferization::OneShotBufferizationOptions options;
  options.bufferizeFunctionBoundaries = options.allowReturnAllocsFromLoops =
      true;
  options.setFunctionBoundaryTypeConversion(
      bufferization::LayoutMapOption::IdentityLayoutMap);
  options.memCpyFn = [](OpBuilder &builder, Location loc, Value from,
                        Value to) {
    linalg::CopyOp::create(builder, loc, from, to);
    return success();
  };
  bufferization::BufferizationState state;
  if (failed(bufferization::runOneShotModuleBufferize(
          functions.front()->getParentOp(), options, state)))
    return refuse(root, "one-shot bufferization does not take it");
  for (func::FuncOp function : functions) {
    function.walk([&](memref::AllocOp buffer) {
      if (!older.contains(buffer))
        freeIfLocal(buffer);
    });
    rewrite(rewriter, function, RewritePatternSet(root->getContext()));
  }
  return std::nullopt;
}
