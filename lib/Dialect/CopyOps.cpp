#include "Rules.h"

using namespace mlir;
using namespace mlir::nv;

static LogicalResult verifyMatrixMove(const Buffer &buffer, ValueRange indices,
                                      VectorType fragments, int64_t tiles,
                                      bool transpose) {
  Operation *op = buffer.op;
  if (failed(buffer.verifyShared()))
    return failure();
  Type element = buffer.memref.getType().getElementType();
  int64_t bits = getStorageBits(element);
  if (!element.isIntOrFloat() || bits == 0 || bits > 32)
    return op->emitOpError()
           << "moves scalars of 4, 8, 16 or 32 bits, not " << element;
  if (!llvm::is_contained({1, 2, 4}, tiles))
    return op->emitOpError() << "moves 1, 2 or 4 tiles, not " << tiles;
  auto expected = VectorType::get({tiles, 32 / bits}, element);
  if (fragments != expected)
    return op->emitOpError() << "each lane holds 4 bytes of each tile, which "
                             << "makes " << expected << ", not " << fragments;
  if (transpose && bits != 16)
    return op->emitOpError()
           << "can transpose only 16-bit elements, not " << element;
  return buffer.verifyRun(indices, kChunkBytes * 8, kChunkBytes);
}

LogicalResult LdMatrixOp::verify() {
  return verifyMatrixMove({*this, "the source", getSrcMemref()}, getIndices(),
                          getType(), int32_t(getNumTiles()), getTranspose());
}

LogicalResult StMatrixOp::verify() {
  VectorType fragments = getValue().getType();
  return verifyMatrixMove({*this, "the destination", getDstMemref()},
                          getIndices(), fragments, fragments.getDimSize(0),
                          getTranspose());
}

template <typename Op>
static LogicalResult verifyPlainAccess(Op op) {
  MemRefType type = op.getMemref().getType();
  if (!type.isStrided() || !getStorageBits(type.getElementType()) ||
      !(isSharedSpace(type.getMemorySpace()) ||
        isGlobalSpace(type.getMemorySpace())))
    return op.emitOpError() << "takes a strided memref of plain data in global "
                            << "or shared memory, not " << type;
  if (int64_t(op.getIndices().size()) != type.getRank())
    return op.emitOpError()
           << "the memref has rank " << type.getRank() << ", but gets "
           << op.getIndices().size() << " indices";
  int64_t bits = getStorageBits(op.getValue().getType());
  if (bits < 8 || bits > kChunkBytes * 8)
    return op.emitOpError() << "moves 1, 2, 4, 8 or 16 bytes, which "
                            << op.getValue().getType() << " is not";
  return success();
}

LogicalResult LoadOp::verify() { return verifyPlainAccess(*this); }

LogicalResult StoreOp::verify() { return verifyPlainAccess(*this); }

static LogicalResult verifyAtomicType(Operation *op, AtomicKind kind,
                                      Type type) {
  bool isWide = type.isF32() || type.isF64();
  bool isArithmetic = llvm::is_contained(
      {AtomicKind::ADD, AtomicKind::MAX, AtomicKind::MIN}, kind);
  if (type.isSignlessInteger(32) || type.isSignlessInteger(64) ||
      (isArithmetic && (isWide || type.isF16() || type.isBF16())) ||
      (isWide && kind == AtomicKind::EXCHANGE))
    return success();
  return op->emitOpError() << stringifyEnum(kind) << " does not take " << type
                           << "; every kind takes i32 and i64";
}

LogicalResult nv::verifyReduction(Operation *op, AtomicKind kind,
                                  Type element) {
  if (kind == AtomicKind::EXCHANGE || kind == AtomicKind::CAS)
    return op->emitOpError() << "cannot reduce by " << stringifyEnum(kind)
                             << "; use nvgpu.atomic";
  return verifyAtomicType(op, kind, element);
}

LogicalResult StoreReduceOp::verify() {
  VectorType run = getValue().getType();
  Type element = getMemref().getType().getElementType();
  if (run.getElementType() != element)
    return emitOpError() << "the memref holds " << element
                         << ", but the run is " << run;
  if (failed(verifyReduction(*this, getKind(), element)))
    return failure();
  return verifyPlainAccess(*this);
}

Requirement StoreReduceOp::getRequirement() {
  return {Feature::Base, countAtOnce(true) > 1 ? 81 : kBasePtxVersion};
}

int64_t StoreReduceOp::countAtOnce(bool hasVectorAtomics) {
  Type element = getValue().getType().getElementType();
  int64_t count = getValue().getType().getNumElements();
  bool isSum = getKind() == AtomicKind::ADD,
       isHalf = element.isF16() || element.isBF16();
  if (hasVectorAtomics && count > 1 && (isHalf || (isSum && element.isF32())) &&
      !isSharedSpace(getMemref().getType().getMemorySpace()))
    return count;
  if (element.isFloat() && (!isSum || (element.isBF16() && !hasVectorAtomics)))
    return 0;
  return std::min<int64_t>(count, isHalf ? 2 : 1);
}

LogicalResult AtomicOp::verify() {
  if (failed(verifyAtomicType(*this, getKind(), getType())))
    return failure();
  if ((getKind() == AtomicKind::CAS) != bool(getReplacement()))
    return emitOpError("takes two values for cas, and one for any other kind");
  return verifyPlainAccess(*this);
}

LogicalResult DeviceAsyncCopyOp::verify() {
  Buffer source{*this, "the source", getSrc()};
  Buffer destination{*this, "the destination", getDst()};
  if (failed(source.verifyGlobal()) || failed(destination.verifyShared()) ||
      failed(
          verifyCopiedElements(*this, getSrc().getType(), getDst().getType())))
    return failure();

  Type element = getSrc().getType().getElementType();
  int64_t elements = getDstElements().getSExtValue();
  int64_t bits =
      std::clamp<int64_t>(elements, 0, 256) * getStorageBits(element);
  if (!llvm::is_contained({32, 64, 128}, bits))
    return emitOpError() << "copies 4, 8 or 16 bytes, which " << elements
                         << " elements of " << element << " are not";
  if (getBypassL1() && bits != 128)
    return emitOpError() << "can bypass L1 only for 16 bytes, but copies "
                         << bits / 8 << "; drop bypassL1 or widen the copy";
  std::optional<int64_t> read = getConstant(getSrcElements());
  if (failed(verifyRange(*this, "srcElements", read, 0, elements)))
    return failure();
  if (getSrcElements() && getStorageBits(element) < 8 && (!read || *read % 2))
    return emitOpError() << "fills whole bytes with zeros, so srcElements of "
                         << element << " must be an even constant; copy "
                         << "through a view of i8";
  return success(
      succeeded(source.verifyRun(getSrcIndices(), bits, bits / 8,
                                 bool(getSrcElements()))) &&
      succeeded(destination.verifyRun(getDstIndices(), bits, bits / 8)));
}

LogicalResult DeviceAsyncWaitOp::verify() {
  return verifyPendingGroups(*this, "numGroups",
                             int32_t(getNumGroups().value_or(0)));
}
