// tile.load and tile.store. Each moves runs of up to 16 bytes where they are
// aligned and do not cross the memref's edge, and single elements otherwise.

#include "Cursor.h"
#include "Lowerings.h"
#include "mlir-nvgpu/Analysis/Alignment.h"
#include "mlir-nvgpu/Transforms/Loops.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::nv;
using arith::CmpIPredicate;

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
        const Window &window, const Layout &layout);

  int axis;
  int64_t run = 1;
  /// Null if `run` is proved.
  Value holds;
  /// Whether a loop moves the single elements. It keeps the code small, but
  /// holds the address of each row in registers.
  bool loops = false;
};
} // namespace

/// The dimensions that lead from one run along `axis` to the others.
static SmallVector<int64_t> getOuterDims(const Window &window, int axis) {
  return llvm::filter_to_vector(window.dims, [&](int64_t dim) {
    return dim >= 0 && dim != window.dims[axis];
  });
}

/// Whether `run` elements along `axis` start on a multiple of their size.
static bool proveAligned(AlignmentAnalysis &alignment, const Window &window,
                         int axis, int64_t run) {
  int64_t bytes =
      run * llvm::divideCeil(
                getStorageBits(window.memref.getType().getElementType()), 8);
  AlignmentAnalysis trial = alignment;
  if (trial.getAlignment(window.memref, getAsOpFoldResult(window.indices)) <
          bytes ||
      llvm::any_of(getOuterDims(window, axis), [&](int64_t dim) {
        return trial.getStrideAlignment(window.memref, dim) < bytes;
      }))
    return false;
  alignment.assumed = trial.assumed;
  return true;
}

Width::Width(TeamBuilder &builder, AlignmentAnalysis &alignment,
             const Window &window, const Layout &layout)
    : axis(window.getMinorAxis()) {
  MemRefType type = window.memref.getType();
  int64_t bits = getStorageBits(type.getElementType()), dim = window.dims[axis];
  if (window.getStride(axis) != 1)
    return;
  const Shape &shape = layout.getShape();
  run = getRun(layout, type.getElementType(), axis);
  for (int other : shape.getAxes())
    if (int64_t pitch = window.getStride(other);
        other != axis && ShapedType::isStatic(pitch))
      run = getEvenPart(run | pitch);
  // An aligned run in a row of whole runs is inside or outside as a whole.
  if (run == 1 ||
      ((isKnownInside(window, shape, dim) || hasAlignedRows(window.memref) ||
        (!type.isDynamicDim(dim) && type.getDimSize(dim) % run == 0)) &&
       proveAligned(alignment, window, axis, run)))
    return;
  if (bits < 8) {
    run = 1;
    return;
  }
  loops = run > 2 && layout.getHeldShape().with(axis, 1).getNumElements() <= 8;
  Value corner = window.indices[dim],
        size = builder.createOrFold<memref::DimOp>(window.memref, dim);
  Value pointer =
      memref::ExtractAlignedPointerAsIndexOp::create(builder, window.memref);
  Value odd =
      builder.add(builder.apply<arith::DivUIOp>(pointer, bits / 8),
                  getLinearIndex(builder, window.memref, window.indices));
  odd = builder.apply<arith::OrIOp>(odd, corner);
  for (int64_t outer : getOuterDims(window, axis))
    odd = builder.apply<arith::OrIOp>(
        odd, memref::ExtractStridedMetadataOp::create(builder, window.memref)
                 .getStrides()[outer]);
  Value reachesEdge = builder.compare(CmpIPredicate::sgt,
                                      builder.add(corner, shape[axis]), size);
  odd = builder.apply<arith::OrIOp>(
      odd, builder.select(reachesEdge, size, builder.index(0)));
  holds = builder.equals(builder.apply<arith::AndIOp>(odd, run - 1), 0);
}

namespace {
/// Where one element, chosen at run time, lies in the words of a run.
struct Slot {
  Slot(TeamBuilder &builder, Value number, Type element, int64_t run);

  Value read(TeamBuilder &builder, ArrayRef<Value> words) const;
  /// The slot must hold zeros.
  void write(TeamBuilder &builder, MutableArrayRef<Value> words,
             Value scalar) const;

  Type element;
  int64_t bits, span;
  Value shift;
  /// For each word, whether it holds the element, and in which bits.
  SmallVector<Value> isHolder, masks;
};
} // namespace

Slot::Slot(TeamBuilder &builder, Value number, Type element, int64_t run)
    : element(element), bits(getStorageBits(element)),
      span(llvm::divideCeil(bits, 32)) {
  Value first = builder.apply<arith::MulIOp>(
      arith::IndexCastUIOp::create(builder, builder.getI32Type(), number),
      bits);
  shift = builder.apply<arith::AndIOp>(first, 31);
  Value word = builder.apply<arith::ShRUIOp>(first, 5);
  Value mask = builder.apply<arith::ShLIOp>(
      builder.i32(bits < 32 ? (1 << bits) - 1 : -1), shift);
  for (int64_t i = 0; i * 32 < run * bits; ++i) {
    isHolder.push_back(builder.equals(word, i - i % span));
    masks.push_back(builder.select(isHolder.back(), mask, builder.i32(0)));
  }
}

Value Slot::read(TeamBuilder &builder, ArrayRef<Value> words) const {
  SmallVector<Value> chosen(words.take_front(span));
  for (size_t i = span; i < words.size(); ++i)
    chosen[i % span] = builder.select(isHolder[i], words[i], chosen[i % span]);
  if (bits < 32)
    chosen[0] = builder.apply<arith::ShRUIOp>(chosen[0], shift);
  return builder.fromWords(chosen, element, 1)[0];
}

void Slot::write(TeamBuilder &builder, MutableArrayRef<Value> words,
                 Value scalar) const {
  // These words repeat a narrow element in each of their slots.
  SmallVector<Value> filled = builder.toWords(scalar);
  for (auto [i, word] : llvm::enumerate(words))
    word = builder.apply<arith::OrIOp>(
        word, builder.apply<arith::AndIOp>(filled[i % span], masks[i]));
}

/// Runs `wide` if the width holds. Otherwise runs `narrow` for one element of
/// all runs at a time, on a window that has moved on to it. Either makes
/// `count` words, which `narrow` finds as zeros.
static SmallVector<Value> withWidth(
    TeamBuilder &builder, const Width &width, const Window &window,
    size_t count, function_ref<SmallVector<Value>()> wide,
    function_ref<void(const Window &, const Slot &, MutableArrayRef<Value>)>
        narrow) {
  SmallVector<Type> types(count, builder.getI32Type());
  auto choice = scf::IfOp::create(builder, types, width.holds,
                                  /*addThenBlock=*/true, /*addElseBlock=*/true);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(choice.thenBlock());
  scf::YieldOp::create(builder, wide());

  builder.setInsertionPointToStart(choice.elseBlock());
  auto step = [&](Value number, SmallVector<Value> words) {
    Window moved = window;
    Value &index = moved.indices[window.dims[width.axis]];
    index = builder.add(index, number);
    narrow(moved,
           Slot(builder, number, window.memref.getType().getElementType(),
                width.run),
           words);
    return words;
  };
  SmallVector<Value> words(count, builder.i32(0));
  if (!width.loops) {
    for (int64_t number = 0; number < width.run; ++number)
      words = step(builder.index(number), words);
    scf::YieldOp::create(builder, words);
    return choice.getResults();
  }
  Value zero = builder.index(0), one = builder.index(1),
        end = builder.index(width.run);
  auto loop = scf::ForOp::create(
      builder, zero, end, one, words,
      [&](OpBuilder &, Location, Value number, ValueRange carried) {
        scf::YieldOp::create(builder, step(number, carried));
      });
  loop->setAttr(kRolledAttribute, builder.getUnitAttr());
  scf::YieldOp::create(builder, loop.getResults());
  return choice.getResults();
}

static SmallVector<Coords> getCorners(const Registers &tile,
                                      const Width &width) {
  return llvm::filter_to_vector(tile.getPlaces(), [&](Coords place) {
    return place[width.axis] % width.run == 0;
  });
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
  Shape shape = getTileShape(tile);
  int axis = window.getMinorAxis();
  auto load = MatrixLoad::find(getLayout(tile), type.getElementType(), axis);
  if (!load || !isSharedSpace(type.getMemorySpace()) ||
      window.dims[axis] != type.getRank() - 1 || !type.isLastDimUnitStride())
    return std::nullopt;
  for (int64_t dim = 0; dim < type.getRank(); ++dim)
    if (!isKnownInside(window, shape, dim))
      return std::nullopt;
  if (!proveAligned(alignment, window, axis,
                    kChunkBytes * 8 / type.getElementTypeBitWidth()))
    return std::nullopt;
  Cursor cursor(builder, window, shape, load->threads);
  return load->emit(builder, type.getElementType(),
                    [&](Coords row) { return cursor.getAddress(row); });
}

Registers nv::loadTile(TeamBuilder &builder, AlignmentAnalysis &alignment,
                       const Window &window, Type type) {
  if (auto matrices = loadMatrices(builder, alignment, window, type))
    return *matrices;
  Registers tile = Registers::of(type);
  Type element = getTileElementType(type);
  Width width(builder, alignment, window, tile.layout);
  SmallVector<Coords> corners = getCorners(tile, width),
                      line = getLine(width.axis, width.run);
  auto load = [&](const Window &from, int64_t run) {
    Cursor cursor(builder, from, tile.getShape(), tile.layout.getThreads());
    return llvm::map_to_vector(corners, [&](Coords corner) {
      Address address = cursor.getAddress(corner);
      Value inside = cursor.isInside(corner);
      if (run * getStorageBits(element) < 8)
        return SmallVector<Value>{
            loadNibble(builder, from.memref, address.indices, inside)};
      return builder.load(address, run, inside);
    });
  };
  if (!width.holds) {
    for (auto [corner, run] : llvm::zip(corners, load(window, width.run)))
      tile.scatter(corner, line, run);
    return tile;
  }
  size_t size = llvm::divideCeil(width.run * getStorageBits(element), 32);
  SmallVector<Value> words = withWidth(
      builder, width, window, corners.size() * size,
      [&] {
        SmallVector<Value> words;
        for (ArrayRef<Value> run : load(window, width.run))
          words.append(builder.toWords(run));
        return words;
      },
      [&](const Window &moved, const Slot &slot, MutableArrayRef<Value> words) {
        for (auto [i, run] : llvm::enumerate(load(moved, 1)))
          slot.write(builder, words.slice(i * size, size), run[0]);
      });
  for (auto [i, corner] : llvm::enumerate(corners))
    tile.scatter(corner, line,
                 builder.fromWords(ArrayRef(words).slice(i * size, size),
                                   element, width.run));
  return tile;
}

void nv::storeTile(TeamBuilder &builder, AlignmentAnalysis &alignment,
                   const Window &window, const Registers &tile,
                   std::optional<AtomicKind> reduction) {
  Width width(builder, alignment, window, tile.layout);
  SmallVector<Coords> corners = getCorners(tile, width),
                      line = getLine(width.axis, width.run);
  auto store = [&](const Window &to,
                   function_ref<Value(SmallVector<Value>)> getValue) {
    Cursor cursor(builder, to, tile.getShape(), tile.layout.getThreads(),
                  builder.isOwner(tile.layout));
    for (Coords corner : corners) {
      Value value = getValue(tile.gather(corner, line));
      Address address = cursor.getAddress(corner);
      Value isInside = cursor.isInside(corner);
      if (reduction)
        StoreReduceOp::create(builder, *reduction, value, address.memref,
                              address.indices, isInside);
      else
        builder.store(value, address, isInside);
    }
  };
  auto storeRuns = [&] {
    store(window, [&](SmallVector<Value> run) { return builder.pack(run); });
    return SmallVector<Value>();
  };
  if (!width.holds)
    return void(storeRuns());
  withWidth(builder, width, window, 0, storeRuns,
            [&](const Window &moved, const Slot &slot, MutableArrayRef<Value>) {
              store(moved, [&](SmallVector<Value> run) {
                return builder.pack(slot.read(builder, builder.toWords(run)));
              });
            });
}
