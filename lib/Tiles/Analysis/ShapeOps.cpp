#include "ShapeOps.h"

using namespace mlir;
using namespace mlir::nv;

bool nv::isShapeOp(Operation *op) {
  return isa_and_nonnull<TileReshapeOp, TileTransposeOp, TileSliceOp,
                         TileConcatOp, TileBroadcastOp, TileClusterSumOp>(op);
}

static IndexMap getIndexMap(OpOperand &operand) {
  Operation *op = operand.getOwner();
  SmallVector<Shape> shapes = getUnpaddedShapes(op);
  const Shape &source = shapes[operand.getOperandNumber()],
              &result = shapes.back();
  if (isa<TileReshapeOp>(op))
    return IndexMap::reshape(source, result);
  if (isa<TileBroadcastOp>(op))
    return IndexMap::broadcast(source, result);
  if (auto transpose = dyn_cast<TileTransposeOp>(op))
    return IndexMap::transpose(source, transpose.getSourceAxes());
  if (auto slice = dyn_cast<TileSliceOp>(op))
    return IndexMap::slice(source, result, slice.getCorner(), slice.getSteps());
  Coords corner, ones(source.size(), 1);
  auto concat = dyn_cast<TileConcatOp>(op);
  if (!concat)
    return IndexMap::slice(source, result, corner, ones);
  for (const Shape &earlier :
       ArrayRef(shapes).take_front(operand.getOperandNumber()))
    corner[concat.getAxis()] += earlier[concat.getAxis()];
  return IndexMap::slice(result, source, corner, ones);
}

ShapeLink::ShapeLink(OpOperand &use)
    : operand(use.get()), result(use.getOwner()->getResult(0)),
      isJoin(isa<TileConcatOp>(use.getOwner())), map(getIndexMap(use)) {}

std::optional<Digits> ShapeLink::toResult(ArrayRef<Digit> threads) const {
  Shape shape = getTileShape(result.getType());
  return isJoin ? map.toBase(threads, shape) : map.toView(threads, shape);
}

std::optional<Digits> ShapeLink::toOperand(ArrayRef<Digit> threads) const {
  Shape shape = getTileShape(operand.getType());
  return isJoin ? map.toView(threads, shape) : map.toBase(threads, shape);
}

bool nv::takesAnyLayout(Operation *op) {
  if (!isa<TileReshapeOp>(op))
    return isa<TileTransposeOp, TileBroadcastOp>(op);
  // Axes of size 1 have no digits, so they may come and go.
  auto squeeze = [](Shape shape) { return llvm::erase(shape, 1), shape; };
  SmallVector<Shape> unpadded = getUnpaddedShapes(op);
  return squeeze(unpadded[0]) == squeeze(unpadded[1]) &&
         squeeze(getTileShape(op->getOperand(0).getType())) ==
             squeeze(getTileShape(op->getResultTypes()[0]));
}

bool nv::takesLayout(Operation *op, ArrayRef<Digit> threads) {
  return llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
    return ShapeLink(operand).toOperand(threads).has_value();
  });
}

bool nv::movesData(Operation *op) {
  Layout result = getLayout(op->getResultTypes()[0]);
  return llvm::any_of(op->getOpOperands(), [&](OpOperand &operand) {
    Layout own = getLayout(operand.get().getType());
    auto needed = ShapeLink(operand).toOperand(result.getThreads());
    return !needed || own != Layout(own.getShape(), *needed);
  });
}
