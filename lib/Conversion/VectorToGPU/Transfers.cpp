// Where the pieces of reads and writes lie in memory.

#include "Converter.h"
#include "mlir-nvgpu/Analysis/MemoryAccess.h"
#include "mlir-nvgpu/Dialect/Types.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::nv;

bool Converter::canMove(Type element, bool) {
  return element.isIntOrFloat() && getTensorMapDataType(element);
}

void Converter::checkTransfer(const Transfer &transfer) {
  Operation *op = transfer.op;
  auto type = dyn_cast<MemRefType>(transfer.base.getType());
  bool isRead = transfer.vector.getDefiningOp() == op;
  if (!type)
    block(op) << "works on a tensor, but tensor cores need memory; bufferize "
                 "first";
  else if (!type.isStrided())
    block(op) << "works on " << type << ", whose layout has no strides";
  else if (!isSharedSpace(type.getMemorySpace()) &&
           (!isGlobalSpace(type.getMemorySpace()) ||
            getRoot(transfer.base).getDefiningOp<memref::AllocaOp>()))
    block(op) << "works on a buffer that each thread has its own copy of, but "
                 "a warp shares only global and workgroup memory";
  else if (type.getElementType() != getElementTypeOrSelf(transfer.vector) ||
           !canMove(type.getElementType(), isRead))
    block(op) << "works on " << type
              << ", but a warp moves scalars of 1, 2, 4 or 8 bytes";
  else if (transfer.mask && transfer.getMaskedDim(0) == kNoDim)
    block(op) << "has a mask on a single element; put the op in an scf.if";
  else if (transfer.mask && !getBox(transfer.mask) && !isRead)
    block(op)
        << "has a mask that is not a box; make it with vector.create_mask "
           "or vector.constant_mask, or select the old values and write "
           "all";
}

Place Converter::locate(const Transfer &transfer, const Piece &piece) {
  auto memref = cast<TypedValue<MemRefType>>(transfer.base);
  SmallVector<int> vectorDims;
  for (int dim : llvm::seq<int>(transfer.indices.size()))
    vectorDims.push_back(findDim(transfer.dims, dim));
  Place place{memref, {}, piece.along(vectorDims), {}};
  auto box = transfer.mask ? getBox(transfer.mask) : std::nullopt;
  int maskDim = 0;
  for (auto [dim, own] : llvm::enumerate(vectorDims)) {
    Value skipped = index(place.piece.corner[dim]);
    Value start = b.createOrFold<arith::AddIOp>(transfer.indices[dim], skipped);
    place.indices.push_back(start);
    if (own == kNoDim)
      continue;
    auto limit = [&, dim = int(dim)](Value end, Value first) {
      place.limits.push_back({dim, b.createOrFold<arith::SubIOp>(end, first)});
    };
    int64_t length = getSizes(transfer.vector)[own],
            size = memref.getType().getDimSize(dim);
    limit(index(length), skipped);
    if (box)
      limit(toValue((*box)[maskDim++]), skipped);
    // A promise to stay inside does not count where it is plainly false.
    if (transfer.mask || !transfer.isInBounds[own] ||
        (ShapedType::isStatic(size) &&
         getConstantIntValue(transfer.indices[dim]).value_or(0) + length >
             size))
      limit(b.createOrFold<memref::DimOp>(memref, int64_t(dim)), start);
    if (ShapedType::isStatic(size))
      place.limits.push_back({int(dim), index(size)});
  }
  return place;
}

Value Converter::read(const Transfer &transfer, const Piece &piece) {
  Place place = locate(transfer, piece);
  Value loaded = load(place), padding = transfer.padding;
  if (!padding || padding.getDefiningOp<ub::PoisonOp>())
    return loaded;

  Value inside;
  if (!matchPattern(padding, m_Zero()) &&
      !matchPattern(padding, m_PosZeroFloat()))
    inside = createInside(place.limits, place.piece);
  if (transfer.mask && !getBox(transfer.mask)) {
    SmallVector<int> dims;
    for (int dim : llvm::seq<int>(getSizes(transfer.mask).size()))
      dims.push_back(transfer.getMaskedDim(dim));
    Value mask = get(transfer.mask, piece.along(dims));
    inside = inside ? arith::AndIOp::create(b, inside, mask) : mask;
  }
  if (!inside)
    return loaded;
  return arith::SelectOp::create(b, inside, loaded,
                                 splat(padding, piece.shape));
}
