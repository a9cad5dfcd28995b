// TMA and cp.async read rows that are contiguous and start on 16 bytes. Whether
// an operand has them is decided at launch, without a branch:
//
//   copy   = gpu.alloc(suitable ? 0 : size)
//   launch   (suitable ? 0 : tiles) blocks that fill it
//   source = suitable ? operand : copy

#include "Buffers.h"
#include "Stages.h"
#include "mlir-nvgpu/Analysis/Alignment.h"
#include "mlir-nvgpu/Analysis/MemoryAccess.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include <map>

using namespace mlir;
using namespace mlir::nv;

constexpr int64_t kCopiedExtent = 64, kCopyThreads = 256;

namespace {
/// A source's dimensions as the ring needs them: the contiguous one last.
using Order = SmallVector<int64_t>;

class Repacker : ImplicitLocOpBuilder {
public:
  Repacker(Location loc, Operation *launch, TypedValue<MemRefType> source,
           const Order &order)
      : ImplicitLocOpBuilder(loc, launch), launch(launch), source(source),
        order(order), element(source.getType().getElementType()),
        chunk(kChunkBytes * 8 / getStorageBits(element)) {}

  /// Without `added`, what stands in for an unsuitable memref is one element.
  Value run(SmallVectorImpl<Operation *> *added);

  /// Null if the memref is promised to be.
  Value isSuitable;

private:
  Value reorder();
  Value copyAlways(SmallVectorImpl<Operation *> &added);
  Value allocate(Value count);
  Value index(int64_t value) { return create<arith::ConstantIndexOp>(value); }
  Value get(OpFoldResult value) {
    return getValueOrCreateConstantIndexOp(*this, getLoc(), value);
  }
  template <typename Op>
  Value apply(Value a, Value b) {
    return createOrFold<Op>(a, b);
  }
  Value equals(Value a, int64_t b) {
    return createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq, a, index(b));
  }
  Value select(Value condition, Value a, Value b) {
    return createOrFold<arith::SelectOp>(condition, a, b);
  }
  Value view(Value base, Value offset, ArrayRef<Value> sizes,
             ArrayRef<Value> strides);
  Operation *launchCopy(Value destination, ArrayRef<Value> sizes);

  Operation *launch;
  TypedValue<MemRefType> source;
  const Order &order;
  Type element;
  int64_t chunk;
};
} // namespace

static Order getOrder(const Window &window, int minorAxis) {
  Order order;
  for (int64_t dim = 0; dim < int64_t(window.indices.size()); ++dim)
    if (!llvm::is_contained(window.dims, dim))
      order.push_back(dim);
  order.append({window.dims[!minorAxis], window.dims[minorAxis]});
  return order;
}

/// A kernel gets a copy of its own, whose address the host does not know.
static bool isGlobal(Value memref) {
  return memref.getDefiningOp<memref::GetGlobalOp>();
}

static bool isPromisedSuitable(TypedValue<MemRefType> memref,
                               const Order &order) {
  return hasAlignedRows(memref) &&
         memref.getType().getStridesAndOffset().first[order.back()] == 1;
}

static bool isKnownSuitable(TypedValue<MemRefType> memref, const Order &order) {
  if (llvm::is_sorted(order) && isPromisedSuitable(memref, order))
    return true;
  MemRefType type = memref.getType();
  auto [strides, offset] = type.getStridesAndOffset();
  int64_t chunk = kChunkBytes * 8 / getStorageBits(type.getElementType());
  return !isGlobal(memref) && llvm::is_sorted(order) && type.hasStaticShape() &&
         type.getNumElements() && strides.pop_back_val() == 1 && offset >= 0 &&
         offset % chunk == 0 && llvm::all_of(strides, [&](int64_t stride) {
           return stride > 0 && stride % chunk == 0;
         });
}

Value Repacker::view(Value base, Value offset, ArrayRef<Value> sizes,
                     ArrayRef<Value> strides) {
  SmallVector<int64_t> dynamic(sizes.size(), ShapedType::kDynamic),
      steps = dynamic;
  SmallVector<OpFoldResult> mixed(strides);
  mixed.back() = getIndexAttr(steps.back() = 1);
  return create<memref::ReinterpretCastOp>(
      MemRefType::get(dynamic, element,
                      getAttr<StridedLayoutAttr>(ShapedType::kDynamic, steps),
                      source.getType().getMemorySpace()),
      base, OpFoldResult(offset), SmallVector<OpFoldResult>(sizes), mixed);
}

Operation *Repacker::launchCopy(Value destination, ArrayRef<Value> sizes) {
  size_t rank = sizes.size();
  auto getExtent = [&](size_t dim) {
    return index(dim + 2 < rank ? 1 : kCopiedExtent);
  };
  SmallVector<Value> counts;
  Value one = index(1), blocks = one;
  for (auto [dim, size] : llvm::enumerate(sizes)) {
    counts.push_back(apply<arith::CeilDivUIOp>(size, getExtent(dim)));
    blocks = apply<arith::MulIOp>(blocks, counts.back());
  }
  blocks = select(isSuitable, index(0), blocks);
  auto copy =
      create<gpu::LaunchOp>(blocks, one, one, index(kCopyThreads), one, one);
  copy.setFunction("repack");
  InsertionGuard guard(*this);
  setInsertionPointToStart(&copy.getBody().front());
  SmallVector<Value> from(rank), to(rank);
  // A grid has fewer than 2^31 blocks, and 64-bit division is long.
  auto narrow = [&](Value value) {
    return createOrFold<arith::IndexCastUIOp>(getI32Type(), value);
  };
  Value rest = narrow(copy.getBlockIds().x);
  for (size_t dim = rank; dim--;) {
    Value place = rest;
    if (dim) {
      Value count = narrow(counts[dim]);
      place = apply<arith::RemUIOp>(rest, count);
      rest = apply<arith::DivUIOp>(rest, count);
    }
    from[order[dim]] = to[dim] = apply<arith::MulIOp>(
        createOrFold<arith::IndexCastUIOp>(getIndexType(), place),
        getExtent(dim));
  }
  Value tile = create<TileLoadOp>(
      RankedTensorType::get({kCopiedExtent, kCopiedExtent}, element), source,
      from, getDenseI64ArrayAttr(ArrayRef(order).take_back(2)));
  create<TileStoreOp>(tile, destination, to, DenseI64ArrayAttr());
  create<gpu::TerminatorOp>();
  return copy;
}

Value Repacker::allocate(Value count) {
  Value buffer = create<gpu::AllocOp>(
                     MemRefType::get(ShapedType::kDynamic, element, AffineMap(),
                                     source.getType().getMemorySpace()),
                     Type(), ValueRange(), count, ValueRange())
                     .getMemref();
  InsertionGuard guard(*this);
  setInsertionPointAfter(launch);
  create<gpu::DeallocOp>(Type(), ValueRange(), buffer);
  return buffer;
}

Value Repacker::copyAlways(SmallVectorImpl<Operation *> &added) {
  SmallVector<Value> sizes, padded, packed;
  int64_t count = 1;
  for (int64_t dim : llvm::reverse(order)) {
    int64_t size = std::max<int64_t>(source.getType().getDimSize(dim), 1),
            room = llvm::alignTo(size, sizes.empty() ? chunk : 1);
    sizes.insert(sizes.begin(), index(size));
    padded.insert(padded.begin(), index(room));
    packed.insert(packed.begin(), index(std::exchange(count, count * room)));
  }
  isSuitable = create<arith::ConstantIntOp>(0, 1);
  Value copy = allocate(index(count));
  added.push_back(launchCopy(view(copy, index(0), padded, packed), padded));
  return view(copy, index(0), sizes, packed);
}

Value Repacker::reorder() {
  auto parts = create<memref::ExtractStridedMetadataOp>(source);
  SmallVector<Value> sizes, strides;
  for (int64_t dim : order) {
    sizes.push_back(parts.getSizes()[dim]);
    strides.push_back(parts.getStrides()[dim]);
  }
  return view(parts.getBaseBuffer(), parts.getOffset(), sizes, strides);
}

Value Repacker::run(SmallVectorImpl<Operation *> *added) {
  if (isPromisedSuitable(source, order))
    return reorder();
  if (isGlobal(source))
    return copyAlways(*added);
  auto parts = create<memref::ExtractStridedMetadataOp>(source);
  Value offset = parts.getOffset();
  Value start = create<memref::ExtractAlignedPointerAsIndexOp>(source);
  Value excess = apply<arith::AddIOp>(
      start, apply<arith::MulIOp>(offset, index(kChunkBytes / chunk)));
  isSuitable = equals(apply<arith::AndIOp>(excess, index(kChunkBytes - 1)), 0);
  auto require = [&](Value condition) {
    isSuitable = apply<arith::AndIOp>(isSuitable, condition);
  };
  auto isPositive = [&](Value value) {
    return createOrFold<arith::CmpIOp>(arith::CmpIPredicate::sgt, value,
                                       index(0));
  };

  // An empty operand becomes zeros, as a tensor map cannot be empty.
  size_t rank = order.size();
  SmallVector<Value> sizes(rank), padded(rank), strides(rank), packed(rank);
  Value count = index(1);
  for (size_t dim = rank; dim--;) {
    Value size = get(parts.getConstifiedMixedSizes()[order[dim]]),
          stride = get(parts.getConstifiedMixedStrides()[order[dim]]);
    require(isPositive(size));
    padded[dim] = sizes[dim] = apply<arith::MaxSIOp>(size, index(1));
    packed[dim] = count;
    // The stride of a single row means nothing.
    strides[dim] = stride = select(equals(size, 1), count, stride);
    if (dim + 1 == rank) {
      require(equals(stride, 1));
      padded[dim] = apply<arith::AndIOp>(
          apply<arith::AddIOp>(sizes[dim], index(chunk - 1)), index(-chunk));
    } else {
      require(isPositive(stride));
      require(equals(apply<arith::AndIOp>(stride, index(chunk - 1)), 0));
    }
    count = apply<arith::MulIOp>(count, padded[dim]);
  }
  Value own = view(parts.getBaseBuffer(), offset, sizes, strides);
  if (!added)
    llvm::fill(sizes, index(1));
  Value copy =
      allocate(select(isSuitable, index(0), added ? count : index(chunk)));
  if (added)
    added->push_back(launchCopy(view(copy, index(0), padded, packed), padded));
  return select(isSuitable, own, view(copy, index(0), sizes, packed));
}

static LogicalResult checkUnwritten(RingFillOp fill, Operation *kernel) {
  WalkResult result = kernel->walk([&](Operation *op) -> WalkResult {
    for (Value operand : op->getOperands())
      if (isa<MemRefType>(operand.getType()) && !isa<RingFillOp>(op) &&
          hasEffect<MemoryEffects::Write>(op, operand) &&
          isGlobalSpace(cast<MemRefType>(operand.getType()).getMemorySpace()) &&
          llvm::any_of(fill.getSources(), [&](Value source) {
            return mayBeOneBuffer(source, operand, kernel);
          }))
        return op->emitOpError(
            "writes a buffer that a ring of its kernel reads");
    return success();
  });
  return failure(result.wasInterrupted());
}

/// What the host has made for each memref and order: the view, and the test.
using Views = std::map<std::pair<void *, Order>, std::pair<Value, Value>>;

static LogicalResult checkTmaStore(TileStoreOp store, Operation *kernel,
                                   const LaneIndexing &lanes) {
  Window window = store.getWindow();
  int axis = window.getMinorAxis();
  int64_t rank = window.indices.size(),
          bytes = getStorageBits(window.memref.getType().getElementType()) / 8;
  Order order = getOrder(window, axis);
  if (!isa<gpu::LaunchOp>(kernel) || Team::of(store).isEachWarp ||
      kernel->isAncestor(window.memref.getParentBlock()->getParentOp()) ||
      rank > kMaxTmaRank || llvm::is_contained(order, -1) ||
      isGlobal(window.memref))
    return store.emitOpError(
        "with tma needs a memref of rank 2 to 5 from outside a gpu.launch");
  Position shape = getTileShape(store.getTile().getType());
  int64_t start = lanes.get(window.indices[order.back()]).getDivisor();
  if ((start | shape[axis]) * bytes % kChunkBytes ||
      shape[!axis] % kSwizzleRows)
    return store.emitOpError(
        "with tma stores a multiple of 8 rows, whose start and length are "
        "known to be multiples of 16 bytes");
  for (Operation *user : window.memref.getUsers())
    if (auto other = dyn_cast<TileStoreOp>(user);
        kernel->isProperAncestor(user) && !(other && other.getTma()) &&
        !isa<memref::DimOp>(user))
      return user->emitOpError("uses a buffer that its kernel stores with tma");
  return success();
}

static void guardTmaStore(TileStoreOp store, Operation *kernel, Views &views) {
  Window window = store.getWindow();
  int64_t rank = window.indices.size(), axis = window.getMinorAxis();
  Order order = getOrder(window, axis);
  if (isKnownSuitable(window.memref, order))
    return;
  auto &[view, isSuitable] = views[{window.memref.getAsOpaquePointer(), order}];
  if (!view) {
    Repacker repacker(store.getLoc(), kernel, window.memref, order);
    view = repacker.run(nullptr);
    isSuitable = repacker.isSuitable;
  }
  if (isSuitable) {
    OpBuilder builder(store);
    auto choice = scf::IfOp::create(builder, store.getLoc(), isSuitable,
                                    /*withElseRegion=*/true);
    cast<TileStoreOp>(OpBuilder(choice.elseYield()).clone(*store))
        .setTma(false);
    store->moveBefore(choice.thenYield());
  }
  store.getMemrefMutable().set(view);
  store.getIndicesMutable().assign(llvm::map_to_vector(
      order, [&](int64_t dim) { return window.indices[dim]; }));
  store.setDims(ArrayRef<int64_t>{rank - 1 - axis, rank - 2 + axis});
}

static LogicalResult prepareTmaStores(Operation *kernel) {
  SmallVector<TileStoreOp> stores;
  kernel->walk([&](TileStoreOp store) {
    if (store.getTma())
      stores.push_back(store);
  });
  if (stores.empty())
    return success();
  LaneIndexing lanes(kernel);
  for (TileStoreOp store : stores)
    if (failed(checkTmaStore(store, kernel, lanes)))
      return failure();
  Views views;
  for (TileStoreOp store : stores)
    guardTmaStore(store, kernel, views);
  return success();
}

LogicalResult nv::repackSources(Operation *kernel,
                                SmallVectorImpl<Operation *> &added) {
  if (failed(prepareTmaStores(kernel)))
    return failure();
  SmallVector<RingFillOp> fills;
  kernel->walk([&](RingFillOp fill) { fills.push_back(fill); });
  if (fills.empty())
    return success();
  LaneIndexing lanes(kernel);
  auto launch = dyn_cast<gpu::LaunchOp>(kernel);
  std::map<std::pair<void *, Order>, Value> repacked;
  for (RingFillOp fill : fills) {
    if (failed(checkUnwritten(fill, kernel)))
      return failure();
    RingType ring = fill.getRing().getType();
    SmallVector<int64_t> dims(fill.getDims());
    for (auto [number, tile] : llvm::enumerate(ring.getTiles())) {
      Window window = fill.getWindow(number);
      int minorAxis = !tile.getColumnMajor();
      int64_t rank = window.indices.size(), minor = window.dims[minorAxis];
      const char *problem = nullptr;
      if (!launch || launch.getAsyncToken() ||
          kernel->isAncestor(window.memref.getParentBlock()->getParentOp()))
        problem =
            "reads only memrefs from outside a gpu.launch that is not async";
      else if (lanes.get(window.indices[minor]).getDivisor() *
                   tile.getElementBytes() <
               kChunkBytes)
        problem = "starts only at a multiple of 16 bytes into a row, which one "
                  "of the indices is not known to be";
      else if (ring.getEngine() == CopyEngine::TMA && rank > kMaxTmaRank)
        problem = "reads memrefs of rank 5 at most";
      if (problem && ring.getEngine() != CopyEngine::REGISTERS)
        return fill.emitOpError()
               << stringifyEnum(ring.getEngine()) << " " << problem
               << "; fill the ring from registers";
      if (problem)
        continue;

      Order order = getOrder(window, minorAxis);
      if (isKnownSuitable(window.memref, order))
        continue;
      Value &source = repacked[{window.memref.getAsOpaquePointer(), order}];
      if (!source)
        source =
            Repacker(fill.getLoc(), kernel, window.memref, order).run(&added);
      fill.getSourcesMutable()[number].set(source);
      for (auto [dim, from] : llvm::enumerate(order))
        fill.getIndicesMutable()[number][dim].set(window.indices[from]);
      dims[2 * number + minorAxis] = rank - 1;
      dims[2 * number + !minorAxis] = rank - 2;
    }
    fill.setDims(dims);
  }
  return success();
}
