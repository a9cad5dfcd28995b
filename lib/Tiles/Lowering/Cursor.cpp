#include "Cursor.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::nv;
using arith::CmpIPredicate;

bool nv::isKnownInside(const Window &window, Position shape, int64_t dim) {
  int64_t extent = dim == window.dims[0]   ? shape.row
                   : dim == window.dims[1] ? shape.column
                                           : 1;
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

Cursor::Cursor(TeamBuilder &builder, const Window &start, Position shape,
               ArrayRef<Position> steps, Value condition)
    : builder(builder), window(start), predicate(condition) {
  for (auto [dim, index] : llvm::enumerate(window.indices)) {
    int axis = llvm::find(window.dims, dim) - window.dims.begin();
    Value size;
    if (!isKnownInside(start, shape, dim))
      size = builder.createOrFold<memref::DimOp>(window.memref, dim);
    if (axis < 2) {
      index = builder.add(index, builder.getDistance(steps, axis));
      if (size)
        ranges[axis] = {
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

Address Cursor::getAddress(Position element) {
  SmallVector<Value> indices = window.indices;
  for (int axis : {0, 1})
    if (window.dims[axis] >= 0)
      indices[window.dims[axis]] = getPlace(axis, element[axis]).index;
  return {window.memref, indices};
}

Value Cursor::isInside(Position element) {
  Value row = getPlace(0, element.row).isInside;
  return builder.both(row, getPlace(1, element.column).isInside);
}
