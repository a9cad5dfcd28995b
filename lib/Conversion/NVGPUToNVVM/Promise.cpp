// An integer that must fit a type becomes a comment in the PTX, which costs the
// GPU nothing, and which the emulator checks.

#include "Families.h"
#include "mlir-nvgpu/Transforms/Arithmetic.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::nv;

static LogicalResult lowerPromise(arith::MaxSIOp op,
                                  arith::MaxSIOp::Adaptor adaptor,
                                  Emitter &emitter) {
  IntegerType type = getTypeToFit(op);
  if (!type)
    return failure();
  InlinePtx ptx(emitter);
  ptx.line("// nvgpu.fits.{0}{1} {2};", type.isUnsigned() ? "u" : "s",
           type.getWidth(), ptx.input(adaptor.getLhs()));
  ptx.emit();
  return emitter.replaceWith(adaptor.getLhs());
}

void nv::addPromiseLowering(const LLVMTypeConverter &converter,
                            RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerPromise);
}
