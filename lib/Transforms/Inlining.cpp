#include "mlir-nvgpu/Transforms/Inlining.h"

#include "mlir-nvgpu/Analysis/Symbols.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

/// A function's arguments are symbols to affine ops, but a call's may not be.
static void lowerAffine(func::FuncOp function) {
  RewritePatternSet patterns(function.getContext());
  populateAffineToStdConversionPatterns(patterns);
  populateAffineToVectorConversionPatterns(patterns);
  (void)applyPatternsGreedily(function, std::move(patterns));
}

void nv::inlineCalls(Operation *kernel, SymbolTable &symbols) {
  SmallVector<func::CallOp> calls;
  auto addCalls = [&](Operation *op) {
    op->walk([&](func::CallOp call) { calls.push_back(call); });
  };
  addCalls(kernel);
  while (!calls.empty()) {
    func::CallOp call = calls.pop_back_val();
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (!callee || !callee.getBody().hasOneBlock() || callee.getNoInline() ||
        call.getNoInline() || !isa<func::ReturnOp>(callee.front().back()) ||
        isRecursive(callee, symbols))
      continue;
    lowerAffine(callee);
    OpBuilder builder(call);
    IRMapping mapping;
    mapping.map(callee.getArguments(), call.getOperands());
    for (Operation &op : callee.front().without_terminator())
      addCalls(builder.clone(op, mapping));
    for (auto [result, returned] :
         llvm::zip(call.getResults(), callee.front().back().getOperands()))
      result.replaceAllUsesWith(mapping.lookup(returned));
    call.erase();
  }
}
