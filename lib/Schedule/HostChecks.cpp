// What the host asserts, so that tiles give the results of the whole.

#include "Structured.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::nv;
using arith::CmpIPredicate;

static void check(ImplicitLocOpBuilder &builder, Value condition,
                  StringRef message) {
  if (!matchPattern(condition, m_One()))
    cf::AssertOp::create(builder, condition, message);
}

void nv::assertSizesAgree(OpBuilder &outer, linalg::LinalgOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), outer);
  for (unsigned loop = 0; loop < op.getNumLoops(); ++loop) {
    SmallVector<std::pair<Value, unsigned>> dims;
    op.mapIterationSpaceDimToAllOperandDims(loop, dims);
    auto getSize = [&](auto dim) {
      return builder.createOrFold<memref::DimOp>(dim.first, dim.second);
    };
    for (auto dim : llvm::drop_begin(dims, !dims.empty())) {
      Value first = getSize(dims[0]), other = getSize(dim);
      if (!isEqualConstantIntOrValue(first, other))
        check(builder,
              builder.createOrFold<arith::CmpIOp>(CmpIPredicate::eq, first,
                                                  other),
              llvm::formatv("{0} needs dimension {1} of {2} to be as long as "
                            "dimension {3} of {4}",
                            op->getName(), dim.second,
                            describeBuffer(dim.first), dims[0].second,
                            describeBuffer(dims[0].first))
                  .str());
    }
  }
}
