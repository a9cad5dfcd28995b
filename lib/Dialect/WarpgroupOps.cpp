#include "Rules.h"

using namespace mlir;
using namespace mlir::nv;

static std::optional<TensorMapSwizzleKind>
getSwizzle(WarpgroupGenerateDescriptorOp op) {
  if (op.getTensorMap())
    return op.getTensorMap().getType().getSwizzle();
  return op.getType().getSwizzle();
}

Panels WarpgroupGenerateDescriptorOp::getPanels() {
  int64_t boxRows = 0;
  if (!getType().getBox().empty()) {
    boxRows = getType().getBox().front();
  } else if (getTensorMap()) {
    // The outer dimensions of a box of higher rank are further panels.
    ArrayRef<int64_t> box = getTensorMap().getType().getTensor().getShape();
    for (int64_t size : box.drop_back())
      if (size != 1)
        boxRows = size;
  }
  return Panels::get(getTensor().getType(), getSwizzleWidth(*getSwizzle(*this)),
                     boxRows);
}

LogicalResult WarpgroupGenerateDescriptorOp::verify() {
  WarpgroupMatrixDescriptorType descriptor = getType();
  Type element = descriptor.getTensor().getElementType();
  std::optional<TensorMapSwizzleKind> swizzle = getSwizzle(*this);
  if (!swizzle)
    return emitOpError() << "needs a tensor map, or a 'swizzle' in its result "
                         << "type";
  if (getTensor().getType().getElementType() != element)
    return emitOpError() << "the tile holds "
                         << getTensor().getType().getElementType()
                         << ", but the descriptor says " << element;
  if (getTensorMap()) {
    TensorMapDescriptorType map = getTensorMap().getType();
    MemRefType box = map.getTensor();
    if (descriptor.getSwizzle() && descriptor.getSwizzle() != swizzle)
      return emitOpError() << "the tensor map has " << stringifyEnum(*swizzle)
                           << ", but the descriptor says "
                           << stringifyEnum(*descriptor.getSwizzle());
    if (box.getElementType() != element)
      return emitOpError() << "the tensor map moves " << box.getElementType()
                           << ", but the descriptor says " << element;
    if (map.getInterleave() != TensorMapInterleaveKind::INTERLEAVE_NONE)
      return emitOpError() << "wgmma cannot read an interleaved tile";
    int64_t rowBytes = box.getShape().back() * getStorageBits(element) / 8;
    if (rowBytes > getSwizzleWidth(*swizzle))
      return emitOpError() << "the box has rows of " << rowBytes << " bytes, "
                           << "but without a swizzle wgmma reads panels of 16; "
                           << "use a swizzle as wide as the box";
  }
  if (failed(Buffer{*this, "the tile", getTensor()}.verifyPanels(
          descriptor.getTensor().getShape(), *swizzle)))
    return failure();

  Panels panels = getPanels();
  if (panels.stride % (panels.width * kSwizzleRows))
    return emitOpError() << "the boxes must have a multiple of 8 rows";
  if (!descriptor.getBox().empty() &&
      panels.stride != Panels::get(descriptor.getTensor(), panels.width,
                                   descriptor.getBox().front())
                           .stride)
    return emitOpError() << "the panels are " << panels.stride / panels.width
                         << " rows apart, but the descriptor's box says "
                         << descriptor.getBox().front();
  return verifyRange(*this, "the distance between panels", panels.stride, 1,
                     getFirstTargetWith(Feature::Wgmma).sharedBytes);
}

Type WarpgroupMmaOp::getElementTypeA() {
  Type a = getDescriptorA().getType();
  if (auto descriptor = dyn_cast<WarpgroupMatrixDescriptorType>(a))
    return descriptor.getTensor().getElementType();
  return cast<VectorType>(a).getElementType();
}

Type WarpgroupMmaOp::getElementTypeB() {
  return getDescriptorB().getType().getTensor().getElementType();
}

static Shape getShape(WarpgroupMatrixDescriptorType tile, bool transpose) {
  return {tile.getTensor().getDimSize(transpose),
          tile.getTensor().getDimSize(!transpose)};
}

Shape WarpgroupMmaOp::getShapeA() {
  Type a = getDescriptorA().getType();
  if (auto vector = dyn_cast<VectorType>(a))
    return {vector.getDimSize(0) * kWgmmaThreadRows,
            vector.getDimSize(1) * kWgmmaThreadColumns};
  return getShape(cast<WarpgroupMatrixDescriptorType>(a), getTransposeA());
}

static const WgmmaInstruction *findInstruction(WarpgroupMmaOp op) {
  for (const WgmmaInstruction &instruction : getWgmmaInstructions())
    if (takesInputs(instruction.types, op.getElementTypeA(),
                    op.getElementTypeB()))
      return &instruction;
  return nullptr;
}

const WgmmaInstruction &WarpgroupMmaOp::getInstruction() {
  return *findInstruction(*this);
}

Requirement WarpgroupMmaOp::getRequirement() {
  bool mixesSigns =
      getElementTypeA().isInteger() &&
      getInputScalar(getElementTypeA()) != getInputScalar(getElementTypeB());
  return {Feature::Wgmma, mixesSigns ? 84 : kBasePtxVersion};
}

static LogicalResult verifyShapes(WarpgroupMmaOp op) {
  const WgmmaInstruction &instruction = op.getInstruction();
  VectorType c = op.getMatrixC().getType().getFragmented();
  Shape a = op.getShapeA(),
        b = getShape(op.getDescriptorB().getType(), op.getTransposeB());
  int64_t m = a.row(), k = a.column(), n = b.row(), kOfB = b.column();
  if (m != c.getDimSize(0) || n != c.getDimSize(1) || k != kOfB) {
    InFlightDiagnostic error = op.emitOpError();
    error << "A is " << m << "x" << k << " (MxK) and B is " << kOfB << "x" << n
          << " (KxN), which do not make the accumulator's " << c.getDimSize(0)
          << "x" << c.getDimSize(1);
    error.attachNote() << "a tile's type says how it lies in memory: A is MxK, "
                          "or KxM with transposeA; B is NxK, or KxN with "
                          "transposeB";
    return error;
  }
  StringRef name = getPtxName(*getInputScalar(op.getElementTypeA()));
  if (k % instruction.getK()) {
    InFlightDiagnostic error = op.emitOpError();
    error << "K is " << k << ", but " << name
          << " wgmma consumes K in multiples of " << instruction.getK();
    error.attachNote() << "pad K to " << llvm::alignTo(k, instruction.getK())
                       << "; TMA fills the part of a box outside the tensor "
                          "with zeros";
    return error;
  }
  if (!instruction.allowsN((n - 1) % kWgmmaMaxN + 1))
    return op.emitOpError() << "N is " << n << ", but " << name
                            << " wgmma takes 8, 16, 24 or a multiple of 16";
  return success();
}

LogicalResult WarpgroupMmaOp::verify() {
  const WgmmaInstruction *instruction = findInstruction(*this);
  if (!instruction)
    return emitOpError() << "has no instruction that multiplies "
                         << getElementTypeA() << " by " << getElementTypeB();
  WarpgroupAccumulatorType c = getMatrixC().getType();
  if (failed(verifyAccumulatorType(*this, instruction->types, getElementTypeA(),
                                   c.getFragmented().getElementType())))
    return failure();
  if (getType() != c)
    return emitOpError() << "the result must have C's type, " << c
                         << ", but is " << getType();
  if (getTransposeA() && isa<VectorType>(getDescriptorA().getType()))
    return emitOpError() << "cannot transpose an A that is in registers";
  if ((getTransposeA() || getTransposeB()) && !instruction->allowsMNMajor())
    return emitOpError() << "can transpose only f16 and bf16; store "
                         << getElementTypeA() << " tiles as MxK and NxK";
  if (failed(verifyShapes(*this)))
    return failure();
  return verifyPendingGroups(*this, "waitGroup", getWaitGroup());
}

LogicalResult WarpgroupMmaWaitOp::verify() {
  if (!llvm::equal(getOperandTypes(), getResultTypes()))
    return emitOpError() << "must return the types of its accumulators";
  return verifyPendingGroups(*this, "pending", getPending());
}

LogicalResult WarpgroupMmaStoreOp::verify() {
  VectorType matrix = getMatrixD().getType().getFragmented();
  MemRefType destination = getDstMemref().getType();
  Type element = destination.getElementType();
  bool isStorable =
      element.isInteger()
          ? llvm::is_contained({8, 16, 32, 64}, getStorageBits(element))
          : getScalar(element).has_value();
  if (!isStorable)
    return emitOpError() << "stores f64, f32, f16, bf16, f8E4M3FN, f8E5M2 and "
                         << "integers of 8 to 64 bits, not " << element;
  if (getSwizzle())
    return Buffer{*this, "the destination", getDstMemref()}.verifyPanels(
        matrix.getShape(), *getSwizzle());
  if (destination.getRank() != 2 || !destination.isStrided())
    return emitOpError() << "the destination must be a strided memref of rank "
                         << "2, but is " << destination;
  for (auto [size, expected] :
       llvm::zip(destination.getShape(), matrix.getShape()))
    if (!ShapedType::isDynamic(size) && size != expected)
      return emitOpError() << "stores " << matrix << ", which is not the shape "
                           << "of " << destination;
  return success();
}

template <typename Op>
static LogicalResult verifyThreadVector(Op op) {
  VectorType expected = op.getAccumulator().getType().getThreadVectorType();
  if (op.getVector().getType() == expected)
    return success();
  return op.emitOpError() << "each thread holds " << expected
                          << " of this accumulator, not "
                          << op.getVector().getType();
}

LogicalResult WarpgroupAccumulatorToVectorOp::verify() {
  return verifyThreadVector(*this);
}

LogicalResult WarpgroupAccumulatorFromVectorOp::verify() {
  return verifyThreadVector(*this);
}
