// tile.swap, tile.take and tile.bincount.

#include "Lowerings.h"

using namespace mlir;
using namespace mlir::nv;
using arith::CmpIPredicate;

/// How much of a swap between warps passes through shared memory at a time.
constexpr int64_t kSwappedBytes = 16384;

static void toBytes(TeamBuilder &builder, Registers &tile) {
  for (Value &value : tile.values)
    value = builder.toBytes(value);
}

static void replaceByBytes(TeamBuilder &builder, Value result, Registers tile) {
  for (Value &value : tile.values)
    value = builder.fromBytes(value, getTileElementType(result.getType()));
  builder.replace(result, tile);
}

/// Gives each thread the values of the one whose number differs in `bits`.
static void swapWithWarps(TeamBuilder &builder, Registers &tile, int64_t bits) {
  Type element = tile.values.front().getType();
  int64_t threads = tile.layout.getNumThreads(), count = tile.values.size(),
          run = getEvenPart(count | getChunkElements(element)),
          atOnce = run * std::max<int64_t>(
                             1, kSwappedBytes * 8 /
                                    (threads * run * getStorageBits(element)));
  Value own = builder.apply<arith::RemUIOp>(builder.getThread(), threads),
        other = builder.apply<arith::XOrIOp>(own, bits),
        writes =
            threads < builder.team.getThreads()
                ? builder.compare(CmpIPredicate::eq, own, builder.getThread())
                : Value();
  for (MutableArrayRef<Value> left = tile.values; !left.empty();) {
    MutableArrayRef<Value> round = left.take_front(atOnce);
    left = left.drop_front(round.size());
    Value scratch = builder.takeScratch(round.size() * threads, element);
    auto locate = [&](Value thread, int64_t first) -> Address {
      return {
          scratch,
          {builder.toIndex(builder.add(
              builder.apply<arith::MulIOp>(thread, run), first * threads))}};
    };
    for (size_t first = 0; first < round.size(); first += run)
      builder.store(builder.pack(round.slice(first, run)), locate(own, first),
                    writes);
    builder.sync();
    for (size_t first = 0; first < round.size(); first += run)
      llvm::copy(builder.load(locate(other, first), run), &round[first]);
  }
}

void nv::lowerSwap(TeamBuilder &builder, TileSwapOp op) {
  const Registers source = builder.read(op.getSource());
  int axis = op.getAxis();
  int64_t held = op.getBits() & ~source.layout.getMask()[axis], threadBits = 0;
  for (auto [bit, step] : llvm::enumerate(source.layout.getSteps()))
    threadBits |= int64_t((std::as_const(step)[axis] & op.getBits()) != 0)
                  << bit;
  Registers tile = source;
  for (const Coords &place : tile.getPlaces())
    tile.at(place) = source.at(place.with(axis, place[axis] ^ held));
  if (!threadBits)
    return builder.replace(op, tile);
  toBytes(builder, tile);
  if (threadBits < kWarpSize)
    tile.values =
        builder.shuffle(tile.values, builder.i32(threadBits), /*byXor=*/true);
  else
    swapWithWarps(builder, tile, threadBits);
  replaceByBytes(builder, op, tile);
}

/// Gives `move` each run of a row that lies in `scratch` as it is.
static void
forEachRun(TeamBuilder &builder, const Layout &row, Value scratch,
           function_ref<void(const Coords &, ArrayRef<Coords>, const Address &)>
               move) {
  int64_t run =
      getRun(row, cast<MemRefType>(scratch.getType()).getElementType(), 1);
  Value own = builder.getDistance(row.getThreads(), 1);
  for (const Coords &place : row.getHeldPlaces())
    if (place.column() % run == 0)
      move(place, getLine(1, run),
           {scratch, {builder.add(own, place.column())}});
}

/// Gives the scratch memory that the whole team can then read the row from.
static Value publish(TeamBuilder &builder, const Registers &row) {
  Value scratch =
      builder.takeScratch(row.getShape().column(), row.values[0].getType());
  builder.when(builder.isOwner(row.layout), [&] {
    forEachRun(
        builder, row.layout, scratch,
        [&](const Coords &place, ArrayRef<Coords> run, const Address &to) {
          builder.store(builder.pack(row.gather(place, run)), to);
        });
  });
  builder.sync();
  return scratch;
}

void nv::lowerTake(TeamBuilder &builder, TileTakeOp op) {
  Registers row = builder.read(op.getSource()),
            tile = builder.read(op.getPlaces());
  toBytes(builder, row);
  Value scratch = publish(builder, row);
  for (Value &value : tile.values) {
    Value place =
        builder.apply<arith::MinUIOp>(value, row.getShape().column() - 1);
    value = builder.load({scratch, {builder.toIndex(place)}}, 1)[0];
  }
  replaceByBytes(builder, op, tile);
}

void nv::lowerBincount(TeamBuilder &builder, TileBincountOp op) {
  Registers terms = builder.read(op.getSource()),
            places = builder.read(op.getPlaces()),
            row = Registers::of(op.getType());
  llvm::fill(row.values,
             arith::ConstantOp::create(
                 builder, builder.getZeroAttr(op.getType().getElementType()))
                 .getResult());
  Value scratch = publish(builder, row),
        isOwner = builder.isOwner(terms.layout);
  for (auto [term, place] : llvm::zip(terms.values, places.values))
    StoreReduceOp::create(
        builder, AtomicKind::ADD, builder.pack(term), scratch,
        builder.toIndex(place),
        builder.both(isOwner,
                     builder.compare(CmpIPredicate::ult, place,
                                     builder.i32(row.getShape().column()))));
  builder.sync();
  forEachRun(
      builder, row.layout, scratch,
      [&](const Coords &place, ArrayRef<Coords> run, const Address &from) {
        row.scatter(place, run, builder.load(from, run.size()));
      });
  builder.replace(op, row);
}
