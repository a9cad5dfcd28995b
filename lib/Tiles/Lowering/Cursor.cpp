#include "Cursor.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::nv;
using arith::CmpIPredicate;

bool nv::isKnownInside(const Window &window, const Shape &shape, int64_t dim) {
  std::optional<int> axis = window.findAxis(dim);
  int64_t extent = axis ? shape[*axis] : 1;
  Value index = window.indices[dim];
  std::optional<int64_t> first = getConstantIntValue(index), last = first;
  if (scf::ForOp loop = scf::getForInductionVarOwner(index)) {
    first = getConstantIntValue(loop.getLowerBound());
    auto end = getConstantIntValue(loop.getUpperBound()),
         step = getConstantIntValue(loop.getStep());
    if (first >= 0 && end > first && step > 0)
      last = *first + (*end - 1 - *first) / *step * *step;
  }
  int64_t size = window.memref.getType().getDimSize(dim);
  return first >= 0 && last && size >= extent && *last <= size - extent;
}

/// As an i32, which compares in one instruction. No tile is as long as the
/// limit.
static Value clamp(TeamBuilder &builder, Value distance) {
  distance = builder.apply<arith::MinSIOp>(
      builder.apply<arith::MaxSIOp>(distance, 0), 1 << 20);
  return builder.createOrFold<arith::IndexCastOp>(builder.getI32Type(),
                                                  distance);
}

Cursor::Cursor(TeamBuilder &builder, const Window &start, const Shape &shape,
               ArrayRef<Digit> threads, Value condition)
    : builder(builder), window(start), predicate(condition),
      ranges(shape.size()) {
  for (auto [dim, index] : llvm::enumerate(window.indices)) {
    std::optional<int> axis = window.findAxis(dim);
    Value size;
    if (!isKnownInside(start, shape, dim))
      size = builder.createOrFold<memref::DimOp>(window.memref, dim);
    if (axis) {
      index = builder.add(index, builder.getDistance(threads, *axis));
      if (size)
        ranges[*axis] = {
            clamp(builder,
                  builder.apply<arith::SubIOp>(builder.index(0), index)),
            clamp(builder, builder.apply<arith::SubIOp>(size, index))};
    } else if (size) {
      predicate = builder.both(
          predicate, builder.compare(CmpIPredicate::ult, index, size));
    }
  }
}

Cursor::Place Cursor::getPlace(int axis, int64_t distance) {
  auto [entry, isNew] = places.try_emplace({axis, distance});
  Place &place = entry->second;
  if (!isNew)
    return place;
  if (window.dims[axis] >= 0)
    place.index = builder.add(window.indices[window.dims[axis]], distance);
  if (auto [first, end] = ranges[axis]; end) {
    Value own = builder.i32(distance),
          isAfter = builder.compare(CmpIPredicate::sge, own, first);
    place.isInside =
        builder.both(builder.compare(CmpIPredicate::slt, own, end), isAfter);
  }
  if (axis == 0)
    place.isInside = builder.both(place.isInside, predicate);
  return place;
}

Address Cursor::getAddress(const Coords &element) {
  SmallVector<Value> indices = window.indices;
  for (auto [axis, dim] : llvm::enumerate(window.dims))
    if (dim >= 0)
      indices[dim] = getPlace(axis, element[axis]).index;
  return {window.memref, indices};
}

Value Cursor::isInside(const Coords &element) {
  Value inside;
  for (size_t axis = 0; axis < window.dims.size(); ++axis)
    inside = builder.both(inside, getPlace(axis, element[axis]).isInside);
  return inside;
}
