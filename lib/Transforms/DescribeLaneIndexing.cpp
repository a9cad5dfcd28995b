// Shows what the lane-indexing analysis knows, as remarks.

#include "mlir-nvgpu/Analysis/LaneIndexing.h"
#include "mlir-nvgpu/Passes.h"

namespace mlir::nv {
#define GEN_PASS_DEF_DESCRIBELANEINDEXING
#include "mlir-nvgpu/Passes.h.inc"
} // namespace mlir::nv

using namespace mlir;
using namespace mlir::nv;

namespace {
struct DescribeLaneIndexing
    : nv::impl::DescribeLaneIndexingBase<DescribeLaneIndexing> {
  void runOnOperation() override {
    LaneIndexing lanes(getOperation());
    getOperation()->walk([&](Operation *op) {
      for (Value result : op->getResults()) {
        if (!result.getType().isIntOrIndex() ||
            op->hasTrait<OpTrait::ConstantLike>())
          continue;
        std::string text;
        llvm::raw_string_ostream stream(text);
        lanes.get(result).print(stream);
        emitRemark(op->getLoc(), text);
      }
    });
    markAllAnalysesPreserved();
  }
};
} // namespace
