// ldmatrix, stmatrix and the small asynchronous copies.

#include "Families.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::nv;

static NVVM::MMALayout getMatrixOrder(bool transpose) {
  return transpose ? NVVM::MMALayout::col : NVVM::MMALayout::row;
}

static NVVM::LdStMatrixShapeAttr getMatrixShape(Emitter &emitter) {
  return NVVM::LdStMatrixShapeAttr::get(emitter.op->getContext(), 8, 8);
}

void nv::storeMatrices(Emitter &emitter, Value address, ValueRange registers,
                       bool transpose) {
  auto words = llvm::map_to_vector(registers, [&](Value packed) {
    return emitter.bitcast(packed, emitter.intType(32));
  });
  emitter.create<NVVM::StMatrixOp>(address, words, getMatrixOrder(transpose),
                                   getMatrixShape(emitter),
                                   NVVM::LdStMatrixEltType::B16);
}

static LogicalResult lowerLdMatrix(LdMatrixOp op, LdMatrixOp::Adaptor adaptor,
                                   Emitter &emitter) {
  unsigned tiles = op.getNumTiles();
  Type type = emitter.intType(32);
  if (tiles > 1)
    type = LLVM::LLVMStructType::getLiteral(op.getContext(),
                                            SmallVector<Type>(tiles, type));
  Value address = emitter.address(op.getSrcMemref().getType(),
                                  adaptor.getSrcMemref(), adaptor.getIndices());
  Value loaded = emitter.create<NVVM::LdMatrixOp>(
      type, address, tiles, getMatrixOrder(op.getTranspose()),
      getMatrixShape(emitter), NVVM::LdStMatrixEltType::B16);
  return emitter.replaceWith(joinFragment(
      emitter, op.getType(),
      tiles > 1 ? emitter.unpack(loaded) : SmallVector<Value>{loaded}));
}

static LogicalResult lowerStMatrix(StMatrixOp op, StMatrixOp::Adaptor adaptor,
                                   Emitter &emitter) {
  Value address = emitter.address(op.getDstMemref().getType(),
                                  adaptor.getDstMemref(), adaptor.getIndices());
  storeMatrices(emitter, address, splitFragment(emitter, adaptor.getValue()),
                op.getTranspose());
  return emitter.replaceWith();
}

/// The condition of a count that is `all` or zero, or null.
static Value getAllOrNothing(Value count, int64_t all) {
  auto choice = count ? count.getDefiningOp<LLVM::SelectOp>() : nullptr;
  APInt chosen;
  return choice && matchPattern(choice.getFalseValue(), m_Zero()) &&
                 matchPattern(choice.getTrueValue(), m_ConstantInt(&chosen)) &&
                 chosen == all
             ? choice.getCondition()
             : Value();
}

static LogicalResult lowerAsyncCopy(DeviceAsyncCopyOp op,
                                    DeviceAsyncCopyOp::Adaptor adaptor,
                                    Emitter &emitter) {
  Value destination = emitter.address(op.getDst().getType(), adaptor.getDst(),
                                      adaptor.getDstIndices());
  Value source = emitter.address(op.getSrc().getType(), adaptor.getSrc(),
                                 adaptor.getSrcIndices());
  Type element = op.getSrc().getType().getElementType();
  int64_t elements = op.getDstElements().getZExtValue(),
          bytes = elements * getStorageBits(element) / 8;
  source = emitter.toSpace(source, kGlobalSpace);
  // ptxas spends three more instructions on a size than on this flag.
  if (Value reads = getAllOrNothing(adaptor.getSrcElements(), elements)) {
    InlinePtx ptx(emitter);
    std::string to = ptx.input(destination), from = ptx.input(source);
    ptx.line("cp.async.{0}.shared.global [{1}], [{2}], {3}, {4};",
             op.getBypassL1() ? "cg" : "ca", to, from, bytes,
             ptx.input(emitter.create<LLVM::XOrOp>(
                 reads, emitter.constant(reads.getType(), 1))));
    ptx.emit();
    return emitter.replaceWith(emitter.i32(0));
  }
  Value sourceBytes;
  if (op.getSrcElements())
    sourceBytes = countBytes(emitter, adaptor.getSrcElements(), element);
  emitter.create<NVVM::CpAsyncOp>(destination, source, bytes,
                                  op.getBypassL1()
                                      ? NVVM::LoadCacheModifierKind::CG
                                      : NVVM::LoadCacheModifierKind::CA,
                                  sourceBytes);
  return emitter.replaceWith(emitter.i32(0));
}

Value nv::countBytes(Emitter &emitter, Value elements, Type element) {
  int64_t bits = getStorageBits(element);
  Value count = emitter.resize(elements, 32);
  if (bits < 8)
    return emitter.create<LLVM::LShrOp>(count, emitter.i32(1));
  return emitter.create<LLVM::MulOp>(count, emitter.i32(bits / 8));
}

static LogicalResult lowerCreateGroup(DeviceAsyncCreateGroupOp,
                                      DeviceAsyncCreateGroupOp::Adaptor,
                                      Emitter &emitter) {
  emitter.create<NVVM::CpAsyncCommitGroupOp>();
  return emitter.replaceWith(emitter.i32(0));
}

static LogicalResult lowerWait(DeviceAsyncWaitOp op, DeviceAsyncWaitOp::Adaptor,
                               Emitter &emitter) {
  // The hardware waits only for groups, so a bare copy needs one.
  if (op.getAsyncDependencies().getDefiningOp<DeviceAsyncCopyOp>() &&
      !op.getNumGroups().value_or(0))
    emitter.create<NVVM::CpAsyncCommitGroupOp>();
  emitter.create<NVVM::CpAsyncWaitGroupOp>(op.getNumGroups().value_or(0));
  return emitter.replaceWith();
}

void nv::addCopyLowerings(const LLVMTypeConverter &converter,
                          RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerLdMatrix, lowerStMatrix,
               lowerAsyncCopy, lowerCreateGroup, lowerWait);
}
