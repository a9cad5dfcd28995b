#include "Converter.h"
#include "mlir-nvgpu/Analysis/Callers.h"
#include "mlir-nvgpu/Analysis/Kernels.h"
#include "mlir-nvgpu/Conversion/Passes.h"
#include "mlir-nvgpu/Dialect/Types.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

namespace mlir::nv {
#define GEN_PASS_DEF_VECTORTOTENSORCORES
#include "mlir-nvgpu/Conversion/Passes.h.inc"
} // namespace mlir::nv

using namespace mlir;
using namespace mlir::nv;

/// The chains of elementwise ops on matrices that have nothing to do with a
/// contraction.
static SmallVector<Chain, 0> findSums(ArrayRef<Operation *> elementwise,
                                      ArrayRef<Chain> products) {
  SmallVector<Chain, 0> chains = findChains(elementwise);
  llvm::erase_if(chains, [&](const Chain &chain) {
    return chain.writes.empty() ||
           llvm::any_of(products, [&](const Chain &product) {
             return llvm::any_of(chain.values, [&](auto &entry) {
               return product.values.contains(entry.first);
             });
           });
  });
  return chains;
}

namespace {
struct Seeds {
  SmallVector<Operation *> contractions, elementwise;
};

struct VectorToTensorCores
    : nv::impl::VectorToTensorCoresBase<VectorToTensorCores> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(checkOptions(getOperation()->getLoc())))
      return signalPassFailure();
    llvm::MapVector<Operation *, Seeds> kernels;
    getOperation()->walk([&](Operation *op) {
      Operation *kernel = getEnclosingKernel(op);
      if (isa<vector::ContractionOp>(op) && kernel)
        kernels[kernel].contractions.push_back(op);
      else if (isa<vector::ContractionOp>(op))
        emitRemark(op->getLoc(), "'vector.contract' must be in a function to "
                                 "run on tensor cores");
      else if (!useNvGpu && kernel && isElementwise(op) &&
               getSizes(op->getResult(0)).size() == 2)
        kernels[kernel].elementwise.push_back(op);
    });
    for (auto &[kernel, seeds] : kernels)
      if (failed(convert(kernel, seeds)))
        return signalPassFailure();
  }

  LogicalResult convert(Operation *kernel, const Seeds &seeds) {
    UnseenCallers scope(kernel);
    auto converter = (useNvGpu ? createTileConverter : createFragmentConverter)(
        kernel, {arch, precision == "tf32"});
    SmallVector<Chain, 0> products = findChains(seeds.contractions),
                          sums = findSums(seeds.elementwise, products);
    bool changed = false;
    for (const Chain &chain : products)
      changed |= converter->convert(chain, /*isQuiet=*/false);
    for (const Chain &chain : sums)
      changed |= converter->convert(chain, /*isQuiet=*/true);
    return changed ? converter->finish() : success();
  }

  LogicalResult checkOptions(Location loc) {
    if (precision != "tf32x3" && precision != "tf32")
      return emitError(loc) << "the precision is '" << precision
                            << "', but must be tf32x3 or tf32";
    if (useNvGpu && isRdna3(arch))
      return emitError(loc) << "use-nvgpu emits NVIDIA's instructions, but the "
                            << "chip is " << arch << "; drop it";
    if (arch.empty() || findTarget(arch) || isRdna3(arch))
      return success();
    InFlightDiagnostic error = emitError(loc);
    error << "unknown architecture '" << arch << "'; the chips are ";
    for (const Target &target : getTargets())
      error << target.name << ", ";
    llvm::interleaveComma(getRdna3Chips(), error);
    return error;
  }
};
} // namespace
