// tile.load and tile.store. Each moves runs of up to 16 bytes where they are
// aligned and do not cross the memref's edge, and single elements otherwise.

#include "Lowerings.h"
#include "mlir-nvgpu/Analysis/Alignment.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::nv;
using arith::CmpIPredicate;

/// Whether `extent` elements from the window's index are known to be inside.
static bool isKnownInside(const Window &window, int64_t dim, int64_t extent) {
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

static int64_t getExtent(const Window &window, Position shape, int64_t dim) {
  return dim == window.dims[0]   ? shape.row
         : dim == window.dims[1] ? shape.column
                                 : 1;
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
    if (!isKnownInside(start, dim, getExtent(start, shape, dim)))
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

SmallVector<Value> Cursor::getIndices(Position element) {
  SmallVector<Value> indices = window.indices;
  for (int axis : {0, 1})
    if (window.dims[axis] >= 0)
      indices[window.dims[axis]] = getPlace(axis, element[axis]).index;
  return indices;
}

Value Cursor::isInside(Position element) {
  Value row = getPlace(0, element.row).isInside;
  return builder.both(row, getPlace(1, element.column).isInside);
}

Value Cursor::countInside(Position element, int axis, int64_t run) {
  Value inside = isInside(element);
  if (!inside)
    return {};
  Value count = builder.i32(run);
  if (Value end = ranges[axis].second)
    count =
        builder.apply<arith::MinSIOp>(builder.add(end, -element[axis]), count);
  return builder.toIndex(builder.select(inside, count, builder.i32(0)));
}

/// The number of elements from the memref's aligned pointer to `indices`.
static Value getLinearIndex(TeamBuilder &builder, Value memref,
                            ValueRange indices) {
  auto parts = memref::ExtractStridedMetadataOp::create(builder, memref);
  Value sum = parts.getOffset();
  for (auto [index, stride] : llvm::zip(indices, parts.getStrides()))
    sum = builder.add(sum, builder.apply<arith::MulIOp>(index, stride));
  return sum;
}

namespace {
/// How wide the accesses to a window can be.
struct Width {
  Width(TeamBuilder &builder, AlignmentAnalysis &alignment,
        const Window &window, Position shape, LayoutAttr layout);

  int axis;
  int64_t run = 1;
  /// Null if `run` is proved.
  Value holds;
};
} // namespace

/// Whether `run` elements along `axis` start on a multiple of their size.
static bool proveAligned(AlignmentAnalysis &alignment, const Window &window,
                         int axis, int64_t run) {
  int64_t bytes =
      run * llvm::divideCeil(
                getStorageBits(window.memref.getType().getElementType()), 8);
  AlignmentAnalysis trial = alignment;
  if (trial.getAlignment(window.memref, getAsOpFoldResult(window.indices)) <
          bytes ||
      (window.dims[!axis] >= 0 &&
       trial.getStrideAlignment(window.memref, window.dims[!axis]) < bytes))
    return false;
  alignment.assumed = trial.assumed;
  return true;
}

Width::Width(TeamBuilder &builder, AlignmentAnalysis &alignment,
             const Window &window, Position shape, LayoutAttr layout)
    : axis(window.getMinorAxis()) {
  MemRefType type = window.memref.getType();
  int64_t bits = getStorageBits(type.getElementType()), dim = window.dims[axis];
  if (window.getStride(axis) != 1)
    return;
  run = getRun(layout, shape, type.getElementType(), axis);
  if (int64_t pitch = window.getStride(!axis); ShapedType::isStatic(pitch))
    run = getEvenPart(run | pitch);
  // An aligned run in a row of whole runs is inside or outside as a whole.
  if (run == 1 ||
      ((isKnownInside(window, dim, shape[axis]) ||
        hasAlignedRows(window.memref) ||
        (!type.isDynamicDim(dim) && type.getDimSize(dim) % run == 0)) &&
       proveAligned(alignment, window, axis, run)))
    return;
  if (bits < 8) {
    run = 1;
    return;
  }
  Value corner = window.indices[dim],
        size = builder.createOrFold<memref::DimOp>(window.memref, dim);
  Value pointer =
      memref::ExtractAlignedPointerAsIndexOp::create(builder, window.memref);
  Value odd =
      builder.add(builder.apply<arith::DivUIOp>(pointer, bits / 8),
                  getLinearIndex(builder, window.memref, window.indices));
  odd = builder.apply<arith::OrIOp>(odd, corner);
  if (window.dims[!axis] >= 0)
    odd = builder.apply<arith::OrIOp>(
        odd, memref::ExtractStridedMetadataOp::create(builder, window.memref)
                 .getStrides()[window.dims[!axis]]);
  Value reachesEdge = builder.compare(CmpIPredicate::sgt,
                                      builder.add(corner, shape[axis]), size);
  odd = builder.apply<arith::OrIOp>(
      odd, builder.select(reachesEdge, size, builder.index(0)));
  holds = builder.equals(builder.apply<arith::AndIOp>(odd, run - 1), 0);
}

/// Runs `access` with the wide run if that holds, and else with single
/// elements.
static SmallVector<Value>
withWidth(TeamBuilder &builder, const Width &width, TypeRange results,
          function_ref<SmallVector<Value>(int64_t)> access) {
  if (!width.holds)
    return access(width.run);
  auto choice = scf::IfOp::create(builder, results, width.holds,
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  OpBuilder::InsertionGuard guard(builder);
  for (auto [block, run] :
       {std::pair(choice.thenBlock(), width.run), {choice.elseBlock(), 1}}) {
    builder.setInsertionPointToStart(block);
    scf::YieldOp::create(builder, access(run));
  }
  return choice.getResults();
}

static Value loadNibble(TeamBuilder &builder, Value memref, ValueRange indices,
                        Value predicate) {
  Type byte = builder.getI8Type();
  Value pair = builder.unpack(LoadOp::create(builder, VectorType::get(1, byte),
                                             memref, indices, predicate))[0];
  Value isSecond =
      builder.apply<arith::AndIOp>(getLinearIndex(builder, memref, indices), 1);
  pair = builder.select(builder.equals(isSecond, 0), pair,
                        builder.apply<arith::ShRUIOp>(pair, 4));
  return arith::TruncIOp::create(builder, builder.getI4Type(), pair);
}

static std::optional<Registers> loadMatrices(TeamBuilder &builder,
                                             AlignmentAnalysis &alignment,
                                             const Window &window, Type tile) {
  MemRefType type = window.memref.getType();
  Position shape = getTileShape(tile);
  int axis = window.getMinorAxis();
  auto load =
      MatrixLoad::find(getLayout(tile), shape, type.getElementType(), axis);
  if (!load || !isSharedSpace(type.getMemorySpace()) ||
      window.dims[axis] != type.getRank() - 1 || !type.isLastDimUnitStride())
    return std::nullopt;
  for (int64_t dim = 0; dim < type.getRank(); ++dim)
    if (!isKnownInside(window, dim, getExtent(window, shape, dim)))
      return std::nullopt;
  if (!proveAligned(alignment, window, axis,
                    kChunkBytes * 8 / type.getElementTypeBitWidth()))
    return std::nullopt;
  Cursor cursor(builder, window, shape, load->steps);
  return load->emit(builder, window.memref,
                    [&](Position row) { return cursor.getIndices(row); });
}

Registers nv::loadTile(TeamBuilder &builder, AlignmentAnalysis &alignment,
                       const Window &window, Type type) {
  if (auto matrices = loadMatrices(builder, alignment, window, type))
    return *matrices;
  Registers tile = Registers::of(type);
  Type element = getTileElementType(type);
  Width width(builder, alignment, window, tile.shape, tile.layout);
  auto corners =
      llvm::filter_to_vector(tile.getPositions(), [&](Position place) {
        return place[width.axis] % width.run == 0;
      });
  SmallVector<Type> types(corners.size(), VectorType::get(width.run, element));
  SmallVector<Value> runs = withWidth(builder, width, types, [&](int64_t run) {
    Cursor cursor(builder, window, tile.shape, tile.layout.getSteps());
    auto load = [&](Position place) -> Value {
      SmallVector<Value> indices = cursor.getIndices(place);
      Value inside = cursor.isInside(place);
      if (run * getStorageBits(element) < 8)
        return builder.pack(
            loadNibble(builder, window.memref, indices, inside));
      return LoadOp::create(builder, VectorType::get(run, element),
                            window.memref, indices, inside);
    };
    return llvm::map_to_vector(corners, [&](Position corner) {
      if (run == width.run)
        return load(corner);
      return builder.pack(llvm::map_to_vector(
          getLine(width.axis, width.run), [&](Position step) {
            return builder.unpack(load(corner + step))[0];
          }));
    });
  });
  for (auto [corner, run] : llvm::zip(corners, runs))
    tile.scatter(corner, getLine(width.axis, width.run), builder.unpack(run));
  return tile;
}

void nv::storeTile(TeamBuilder &builder, AlignmentAnalysis &alignment,
                   const Window &window, const Registers &tile) {
  Width width(builder, alignment, window, tile.shape, tile.layout);
  withWidth(builder, width, {}, [&](int64_t run) {
    Cursor cursor(builder, window, tile.shape, tile.layout.getSteps(),
                  builder.isOwner(tile.layout));
    for (Position place : tile.getPositions()) {
      if (place[width.axis] % run)
        continue;
      Value value = builder.pack(tile.gather(place, getLine(width.axis, run)));
      SmallVector<Value> indices = cursor.getIndices(place);
      StoreOp::create(builder, value, window.memref, indices,
                      cursor.isInside(place));
    }
    return SmallVector<Value>();
  });
}
