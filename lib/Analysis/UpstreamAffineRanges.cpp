// Upstream's range analysis gives `x mod 4` the range 1 to 0 if x runs from 1
// to 4, and its passes then abort or fold wrongly. The linker sends their calls
// here.

#include "mlir/IR/AffineExpr.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"

using namespace mlir;

#define INFER                                                                  \
  "_ZN4mlir8intrange15inferAffineExprENS_10AffineExprEN4llvm8ArrayRefINS_"     \
  "17ConstantIntRangesEEES5_"

using Ranges = ArrayRef<ConstantIntRanges>;
using Infer = ConstantIntRanges(AffineExpr, Ranges, Ranges);
Infer upstreamInferRange asm("__real_" INFER);
Infer inferRange asm("__wrap_" INFER);

/// Each remainder becomes a symbol that may be anything below its divisor.
ConstantIntRanges inferRange(AffineExpr expr, Ranges dims, Ranges symbols) {
  SmallVector<ConstantIntRanges> extended(symbols);
  DenseMap<AffineExpr, AffineExpr> standIns;
  expr.walk([&](AffineExpr part) {
    if (part.getKind() != AffineExprKind::Mod)
      return;
    standIns[part] = getAffineSymbolExpr(extended.size(), expr.getContext());
    auto divisor =
        dyn_cast<AffineConstantExpr>(cast<AffineBinaryOpExpr>(part).getRHS());
    int64_t most =
        divisor && divisor.getValue() > 0 ? divisor.getValue() - 1 : INT64_MAX;
    extended.push_back(
        ConstantIntRanges::fromSigned(APInt(64, 0), APInt(64, most)));
  });
  return upstreamInferRange(expr.replace(standIns), dims, extended);
}
