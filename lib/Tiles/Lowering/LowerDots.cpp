// tile.dot on each of its units.

#include "Lowerings.h"
#include "mlir-nvgpu/Transforms/Tf32.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::nv;

/// How much of K goes into each addition of tf32x3. More would save
/// instructions, but its fragments would not fit the registers.
constexpr int64_t kTf32x3Depth = 16;

static Value getTile(TileDotOp op, MmaOperand operand) {
  return op->getOperand(unsigned(operand));
}

static int getKAxis(MmaOperand operand) { return operand == MmaOperand::A; }

/// The instruction ops take signedness from the type.
static Value withInputType(TeamBuilder &builder, TileDotOp op,
                           MmaOperand operand, Value vector) {
  return builder.createOrFold<vector::BitCastOp>(
      cast<VectorType>(vector.getType()).clone(op.getInputType(operand)),
      vector);
}

/// The thread's elements of line `k` of A or B, each at all the sums that it
/// adds to.
static Value readLine(TeamBuilder &builder, TileDotOp op, MmaOperand operand,
                      Value k) {
  int axis = getKAxis(operand);
  SharedTile tile(builder, getTile(op, operand));
  LayoutAttr layout = getOperandLayout(op, operand, getLayout(op.getType()));
  LinearAddress address = tile.getAddress(builder, layout.getSteps());
  SmallVector<Position> steps;
  for (int64_t step = 1; step < op.getK(); step *= 2)
    steps.push_back(Position::along(axis, step));
  address.add(k, tile.getOffsets(steps));

  Type element = tile.type.getElementType();
  Position shape = tile.type.getShape();
  shape[axis] = 1;
  auto line =
      llvm::map_to_vector(layout.getHeldPositions(shape), [&](Position place) {
        return builder.load(address.at(tile.type.getOffset(place)), 1)[0];
      });
  VectorType sums = getThreadVectorType(op.getType());
  Position held = layout.getHeldShape(shape);
  Value values = builder.pack(line, {held.row, held.column});
  Type wide = VectorType::get({held.row, held.column}, sums.getElementType());
  if (wide != values.getType()) {
    if (element.isFloat())
      values = arith::ExtFOp::create(builder, wide, values);
    else if (op.getInputType(operand).isUnsignedInteger())
      values = arith::ExtUIOp::create(builder, wide, values);
    else
      values = arith::ExtSIOp::create(builder, wide, values);
  }
  return builder.createOrFold<vector::BroadcastOp>(sums, values);
}

static void lowerToFma(TeamBuilder &builder, TileDotOp op) {
  Value zero = builder.i32(0), end = builder.i32(op.getK()),
        one = builder.i32(1);
  auto loop = scf::ForOp::create(
      builder, zero, end, one,
      builder.castTo(getThreadVectorType(op.getType()), op.getC()));
  builder.setInsertionPointToStart(loop.getBody());
  Value a = readLine(builder, op, MmaOperand::A, loop.getInductionVar());
  Value b = readLine(builder, op, MmaOperand::B, loop.getInductionVar());
  Value sums = loop.getRegionIterArg(0);
  if (op.getType().getElementType().isFloat())
    sums = math::FmaOp::create(builder, a, b, sums);
  else
    sums = builder.add(builder.apply<arith::MulIOp>(a, b), sums);
  scf::YieldOp::create(builder, sums);
  builder.setInsertionPointAfter(loop);
  op.getD().replaceAllUsesWith(builder.castTo(op.getType(), loop.getResult(0)));
}

/// The fragments of A or B for the instructions at `k`, by their row or column.
static std::map<int64_t, Value> getFragments(TeamBuilder &builder, TileDotOp op,
                                             MmaOperand operand,
                                             const Registers &whole,
                                             int64_t k) {
  const MmaInstruction &instruction = *op.getMmaInstruction();
  int axis = getKAxis(operand);
  Registers tile = whole;
  if (tile.values.empty()) {
    SharedTile shared(builder, getTile(op, operand));
    Position shape = shared.type.getShape();
    shape[axis] = instruction.k;
    tile = shared.read(builder,
                       getOperandLayout(op, operand, getLayout(op.getType())),
                       shape, Position::along(axis, std::exchange(k, 0)));
  }
  Fragment fragment(op, operand);
  int64_t packing = getPacking(instruction.types.inputs.front());
  std::map<int64_t, Value> fragments;
  for (Position corner : tile.getPositions())
    if (corner[axis] == k &&
        corner[!axis] % instruction.getWarpShape()[!axis] == 0)
      fragments[corner[!axis]] = withInputType(
          builder, op, operand,
          builder.pack(tile.gather(corner, fragment.elements),
                       {int64_t(fragment.elements.size()) / packing, packing}));
  return fragments;
}

static void lowerToMmaSync(TeamBuilder &builder, TileDotOp op) {
  const MmaInstruction &instruction = *op.getMmaInstruction();
  bool isF32 = op.getInputType(MmaOperand::A).isF32();
  auto multiply = [&](Value a, Value b, Value c) -> Value {
    return MmaSyncOp::create(
        builder, c.getType(), a, b, c,
        builder.getI64ArrayAttr(*op.getMmaShape()), isF32,
        /*wrap=*/op.getType().getElementType().isInteger());
  };
  Registers a = isTile(op.getA()) ? builder.read(op.getA()) : Registers();
  Registers b = isTile(op.getB()) ? builder.read(op.getB()) : Registers();
  Registers c = builder.read(op.getC());
  SmallVector<Position> elements = Fragment(op, MmaOperand::C).elements;
  std::map<Position, Value> sums;
  auto getSum = [&](Position corner) -> Value & {
    Value &sum = sums[corner];
    if (!sum)
      sum = builder.pack(c.gather(corner, elements),
                         {int64_t(elements.size()) / 2, 2});
    return sum;
  };
  std::map<int64_t, SmallVector<Tf32Parts>> partsOfA, partsOfB;
  for (int64_t k = 0, end; k < op.getK(); k = end) {
    end = k + instruction.k;
    auto rows = getFragments(builder, op, MmaOperand::A, a, k);
    auto columns = getFragments(builder, op, MmaOperand::B, b, k);
    if (!isF32 || op.getTf32Enabled()) {
      for (auto [row, left] : rows)
        for (auto [column, right] : columns) {
          Value &sum = getSum({row, column});
          sum = multiply(left, right, sum);
        }
      continue;
    }
    for (auto [row, left] : rows)
      partsOfA[row].push_back(splitForTf32(builder, left));
    for (auto [column, right] : columns)
      partsOfB[column].push_back(splitForTf32(builder, right));
    if (end % kTf32x3Depth && end < op.getK())
      continue;
    for (auto &[row, left] : partsOfA)
      for (auto &[column, right] : partsOfB) {
        Value &sum = getSum({row, column});
        sum = multiplyInThree(builder, left, right, sum, multiply);
      }
    partsOfA.clear();
    partsOfB.clear();
  }
  for (auto [corner, sum] : sums)
    c.scatter(corner, elements, builder.unpack(sum));
  builder.replace(op, c);
}

/// A descriptor of the warpgroup's part, and whether that lies across K.
static std::pair<Value, bool> describe(TeamBuilder &builder, TileDotOp op,
                                       MmaOperand operand) {
  if (Value tile = getTile(op, operand); isTile(tile))
    return {withInputType(
                builder, op, operand,
                builder.castTo(getThreadVectorType(tile.getType()), tile)),
            false};
  SharedTile tile(builder, getTile(op, operand));
  SharedTileType type = tile.type;
  LayoutAttr layout = getLayout(op.getType()).without(getKAxis(operand));
  SmallVector<Position> steps(llvm::Log2_32(kWarpgroupWarps));
  while (kLaneBits + steps.size() < layout.getSteps().size())
    steps.push_back(layout.getStep(kLaneBits + steps.size()));
  Value start = builder.add(
      tile.start, builder.weigh(builder.getWarp(), tile.getOffsets(steps)));

  Type element = op.getInputType(operand);
  Attribute space =
      cast<MemRefType>(builder.arena.getBytes().getType()).getMemorySpace();
  auto [rows, columns] =
      getWarpgroupPart(op, operand).transposedIf(type.getColumnMajor());
  int64_t width = type.getSwizzle() / type.getElementBytes(),
          stride = type.getPanelStride() / type.getElementBytes();
  SmallVector<int64_t> sizes{columns / width, rows, width},
      strides{stride, width, 1};
  Value panels = memref::ViewOp::create(
      builder,
      MemRefType::get((sizes[0] - 1) * stride + rows * width, element,
                      AffineMap(), space),
      builder.arena.getBytes(), builder.toIndex(start), ValueRange());
  panels = memref::ReinterpretCastOp::create(
      builder,
      MemRefType::get(sizes, element,
                      builder.getAttr<StridedLayoutAttr>(0, strides), space),
      panels, int64_t(0), sizes, strides);
  auto descriptor = builder.getType<WarpgroupMatrixDescriptorType>(
      MemRefType::get({rows, columns}, element, AffineMap(), space),
      getSwizzleOfWidth(type.getSwizzle()), ArrayRef<int64_t>());
  return {WarpgroupGenerateDescriptorOp::create(builder, descriptor, panels,
                                                Value()),
          !type.getColumnMajor() != getKAxis(operand)};
}

static void lowerToWgmma(TeamBuilder &builder, TileDotOp op, bool isOverlapped,
                         DeferredWait wait) {
  Type tile = op.getType();
  VectorType held = getThreadVectorType(tile);
  auto type = builder.getType<WarpgroupAccumulatorType>(
      VectorType::get({held.getDimSize(0) * kWgmmaThreadRows,
                       held.getDimSize(1) * kWgmmaThreadColumns},
                      held.getElementType()));
  auto enter = [&](Value sums) -> Value {
    return WarpgroupAccumulatorFromVectorOp::create(builder, type,
                                                    builder.castTo(held, sums));
  };
  auto [a, transposesA] = describe(builder, op, MmaOperand::A);
  auto [b, transposesB] = describe(builder, op, MmaOperand::B);
  Value sums = op->getOperand(int(MmaOperand::C));
  if (matchPattern(sums, m_PosZeroFloat()) || matchPattern(sums, m_Zero()))
    sums = WarpgroupMmaInitAccumulatorOp::create(builder, type);
  else if (!isa<WarpgroupAccumulatorType>(sums.getType()) && !isOverlapped)
    sums = enter(sums);
  bool isDeferred = wait.before && !isOverlapped;
  Value product = WarpgroupMmaOp::create(
      builder, type, a, b, /*waitGroup=*/isOverlapped || isDeferred,
      transposesA, transposesB, sums, /*overwrite=*/Value(),
      /*noWait=*/isDeferred);
  if (wait.isChained)
    return op.getD().replaceAllUsesWith(product);
  if (isDeferred) {
    builder.setInsertionPoint(wait.before);
    product = WarpgroupMmaWaitOp::create(builder, TypeRange(type),
                                         ValueRange(product), wait.pending)
                  .getResult(0);
  }
  Value result = op;
  if (isOverlapped) {
    // The loop carries the accumulator in flight.
    auto loop = cast<scf::ForOp>(op->getParentOp());
    auto carried = cast<BlockArgument>(Value(op.getC()));
    result.replaceAllUsesWith(product);
    builder.setInsertionPoint(loop);
    OpOperand *first = loop.getTiedLoopInit(carried);
    first->set(enter(first->get()));
    carried.setType(type);
    (product = result = loop.getTiedLoopResult(carried)).setType(type);
    builder.setInsertionPointAfter(loop);
  }
  auto finished =
      WarpgroupAccumulatorToVectorOp::create(builder, held, product);
  result.replaceAllUsesExcept(builder.castTo(tile, finished), finished);
}

bool nv::isReadByWgmma(Value tile) {
  return llvm::any_of(tile.getUsers(), [](Operation *user) {
    if (isa<TileTransposeSharedOp, TileSliceSharedOp>(user))
      return isReadByWgmma(user->getResult(0));
    return isa<TileDotOp>(user) &&
           cast<TileDotOp>(user).getUnit() == DotUnit::WGMMA;
  });
}

void nv::lowerDot(TeamBuilder &builder, TileDotOp op, bool isOverlapped,
                  DeferredWait wait) {
  if (op.getUnit() == DotUnit::FMA)
    lowerToFma(builder, op);
  else if (op.getUnit() == DotUnit::MMA_SYNC)
    lowerToMmaSync(builder, op);
  else
    lowerToWgmma(builder, op, isOverlapped, wait);
}
