// TMA moves a shared tile in boxes, each a panel or an equal part of one.

#include "Lowerings.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::nv;

static int64_t countRows(SharedTileType tile, int64_t shares) {
  return llvm::alignTo(tile.getStoredShape().row, kSwizzleRows) / shares;
}

/// A tensor map allows twice as much as its signed coordinates reach.
static void assertReachable(ImplicitLocOpBuilder &host, Value memref) {
  Value bits = arith::ConstantIndexOp::create(host, 0);
  for (int64_t dim = 0; dim < cast<MemRefType>(memref.getType()).getRank();
       ++dim)
    bits = host.createOrFold<arith::OrIOp>(
        bits, host.createOrFold<memref::DimOp>(memref, dim));
  cf::AssertOp::create(host,
                       host.createOrFold<arith::CmpIOp>(
                           arith::CmpIPredicate::ule, bits,
                           arith::ConstantIndexOp::create(host, INT32_MAX)),
                       "TMA reaches only arrays whose sizes are under 2^31; "
                       "split the long axis");
}

Value nv::createTensorMap(Operation *launch, Location loc, Value memref,
                          SharedTileType tile, int64_t shares) {
  ImplicitLocOpBuilder host(loc, launch);
  assertReachable(host, memref);
  auto matrix = cast<MemRefType>(memref.getType());
  int64_t rows = countRows(tile, shares),
          boxRows = std::min<int64_t>(rows, kMaxTmaBox);
  while (rows % boxRows)
    boxRows -= kSwizzleRows;
  SmallVector<int64_t> shape(matrix.getRank() - 2, 1);
  shape.append({boxRows, tile.getSwizzle() / tile.getElementBytes()});
  auto sizes = llvm::map_to_vector(shape, [&](int64_t size) -> Value {
    return arith::ConstantIndexOp::create(host, size);
  });
  return TmaCreateDescriptorOp::create(
      host,
      host.getType<TensorMapDescriptorType>(
          MemRefType::get(shape, tile.getElementType(), AffineMap(),
                          host.getI64IntegerAttr(kSharedSpace)),
          getSwizzleOfWidth(tile.getSwizzle()),
          TensorMapL2PromoKind::L2PROMO_128B, TensorMapOOBKind::OOB_ZERO,
          TensorMapInterleaveKind::INTERLEAVE_NONE),
      memref::CastOp::create(host,
                             UnrankedMemRefType::get(matrix.getElementType(),
                                                     matrix.getMemorySpace()),
                             memref),
      sizes);
}

void nv::forEachBox(TeamBuilder &builder, Value map, const SharedTile &tile,
                    ValueRange indices, int64_t shares, Value share,
                    function_ref<void(Value, ValueRange)> copy) {
  Value bytes = builder.arena.getBytes(), start = tile.start;
  ArrayRef<int64_t> shape =
      cast<TensorMapDescriptorType>(map.getType()).getTensor().getShape();
  auto box =
      MemRefType::get(shape, tile.type.getElementType(), AffineMap(),
                      cast<MemRefType>(bytes.getType()).getMemorySpace());
  int64_t rows = countRows(tile.type, shares);
  SmallVector<Value> corner(llvm::reverse(indices));
  if (share) {
    Value first = builder.apply<arith::MulIOp>(share, rows);
    corner[1] = builder.add(corner[1], builder.toIndex(first));
    start = builder.add(
        start, builder.apply<arith::MulIOp>(first, tile.type.getSwizzle()));
  }
  for (int64_t column = 0; column < tile.type.getStoredShape().column;
       column += shape.back())
    for (int64_t row = 0; row < rows; row += shape.end()[-2]) {
      SmallVector<Value> coordinates = corner;
      coordinates[0] = builder.add(coordinates[0], column);
      coordinates[1] = builder.add(coordinates[1], row);
      int64_t offset = tile.type.getOffset(
          Position{row, column}.transposedIf(tile.type.getColumnMajor()));
      copy(memref::ViewOp::create(builder, box, bytes,
                                  builder.toIndex(builder.add(start, offset)),
                                  ValueRange()),
           coordinates);
    }
}
