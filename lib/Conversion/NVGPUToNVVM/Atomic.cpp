// Atomic updates and fences, at the scope of the GPU.

#include "Families.h"

using namespace mlir;
using namespace mlir::nv;

constexpr StringLiteral kScope = "device";

static LLVM::AtomicBinOp getOperation(AtomicKind kind, bool isFloat) {
  using LLVM::AtomicBinOp;
  switch (kind) {
  case AtomicKind::ADD:
    return isFloat ? AtomicBinOp::fadd : AtomicBinOp::add;
  case AtomicKind::MAX:
    return isFloat ? AtomicBinOp::fmaximum : AtomicBinOp::max;
  case AtomicKind::MIN:
    return isFloat ? AtomicBinOp::fminimum : AtomicBinOp::min;
  case AtomicKind::UMAX:
    return AtomicBinOp::umax;
  case AtomicKind::UMIN:
    return AtomicBinOp::umin;
  case AtomicKind::AND:
    return AtomicBinOp::_and;
  case AtomicKind::OR:
    return AtomicBinOp::_or;
  case AtomicKind::XOR:
    return AtomicBinOp::_xor;
  default:
    return AtomicBinOp::xchg;
  }
}

static LogicalResult lowerAtomic(AtomicOp op, AtomicOp::Adaptor adaptor,
                                 Emitter &emitter) {
  MemRefType type = op.getMemref().getType();
  Value address = emitter.toSpace(
      emitter.address(type, adaptor.getMemref(), adaptor.getIndices()),
      isSharedSpace(type.getMemorySpace()) ? kSharedSpace : kGlobalSpace);
  auto relaxed = LLVM::AtomicOrdering::monotonic;
  if (op.getKind() == AtomicKind::CAS)
    return emitter.replaceWith(emitter.unpack(
        emitter.create<LLVM::AtomicCmpXchgOp>(address, adaptor.getValue(),
                                              adaptor.getReplacement(), relaxed,
                                              relaxed, kScope))[0]);
  return emitter.replaceWith(Value(emitter.create<LLVM::AtomicRMWOp>(
      getOperation(op.getKind(), op.getType().isFloat()), address,
      adaptor.getValue(), relaxed, kScope)));
}

static LogicalResult lowerFence(FenceOp, FenceOp::Adaptor, Emitter &emitter) {
  InlinePtx ptx(emitter);
  ptx.line("fence.acq_rel.gpu;");
  ptx.emit();
  return emitter.replaceWith();
}

void nv::addAtomicLowerings(const LLVMTypeConverter &converter,
                            RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerAtomic, lowerFence);
}
