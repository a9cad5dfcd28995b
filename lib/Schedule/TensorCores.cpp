// The steps that move a product to the tensor cores.

#include "Structured.h"
#include "mlir-nvgpu/Analysis/Kernels.h"
#include "mlir-nvgpu/Analysis/LaneIndexing.h"
#include "mlir-nvgpu/Tiles/Tiles.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::nv;

namespace {
/// The instruction that a product is to run on.
struct Choice {
  Verdict make(Operation *op, const TensorCoreOptions &options, Type a, Type b,
               Type c, Position shape, int64_t depth);
  void applyTo(TileDotOp dot, const TensorCoreOptions &options) const;

  const MmaInstruction *mma = nullptr;
  Position unit;
  int64_t k;
};
} // namespace

Verdict Choice::make(Operation *op, const TensorCoreOptions &options, Type a,
                     Type b, Type c, Position shape, int64_t depth) {
  auto takes = [&](const MmaTypes &types) {
    return takesInputs(types, a, b) &&
           llvm::is_contained(types.accumulators, getScalar(c));
  };
  std::string types = llvm::formatv("{0} by {1} into {2}", a, b, c);
  if (options.unit == DotUnit::WGMMA) {
    for (const WgmmaInstruction &row : getWgmmaInstructions())
      if (takes(row.types)) {
        unit = {kWgmmaM, 16};
        k = row.getK();
        return std::nullopt;
      }
    return refuse(op, "no wgmma multiplies " + types);
  }
  const Target *target = options.arch ? findTarget(*options.arch) : nullptr;
  if (options.arch && !target)
    return refuse(op, "'" + *options.arch + "' is not a target");
  std::optional<Sm> newest = target ? std::optional(target->sm) : std::nullopt;
  if (!options.shape)
    mma = chooseMmaInstruction(a, b, c, newest, shape, depth);
  for (const MmaInstruction &row : getMmaInstructions())
    if (!row.isSparse() && takes(row.types) &&
        row.requirement.sm <= newest.value_or(Sm::Sm90a) &&
        options.shape == ArrayRef<int64_t>{row.m, row.n, row.k})
      mma = &row;
  if (!mma)
    return refuse(op, "no mma.sync" +
                          Twine(options.shape ? " of that shape" : "") +
                          (target ? " on " : "") + options.arch.value_or("") +
                          " multiplies " + types);
  unit = mma->getWarpShape();
  k = mma->k;
  return std::nullopt;
}

void Choice::applyTo(TileDotOp dot, const TensorCoreOptions &options) const {
  dot.setUnit(options.unit);
  dot.setTf32Enabled(options.tf32 && dot.getInputType(MmaOperand::A).isF32());
  dot.removeMmaShapeAttr();
  if (mma)
    dot.setMmaShape(ArrayRef<int64_t>{mma->m, mma->n, mma->k});
}

static Verdict checkWarpgroups(Operation *op,
                               const TensorCoreOptions &options) {
  int64_t threads = countThreads(getEnclosingKernel(op));
  if (options.unit != DotUnit::WGMMA ||
      (threads && threads % kWarpgroupSize == 0))
    return std::nullopt;
  return refuse(
      op,
      "wgmma needs a block of whole warpgroups of 128 threads, but this one " +
          (threads ? "has " + std::to_string(threads)
                   : "has no constant size"));
}

Verdict nv::useTensorCores(RewriterBase &rewriter, Operation *&op,
                           const TensorCoreOptions &options) {
  if (Verdict verdict = keepInRegisters(rewriter, op); verdict || !op)
    return verdict;
  auto dot = cast<TileDotOp>(op);
  if (RingWaitOp wait = findWait(op);
      wait &&
      llvm::any_of(wait.getRing().getUsers(), llvm::IsaPred<RingSkipOp>))
    return refuse(op, "a second team has a copy of it; choose the tensor cores "
                      "before take_turns");
  Choice choice;
  if (Verdict verdict = checkWarpgroups(op, options))
    return verdict;
  if (Verdict verdict = choice.make(
          op, options, dot.getInputType(MmaOperand::A),
          dot.getInputType(MmaOperand::B), dot.getType().getElementType(),
          getTileShape(dot.getType()), dot.getK()))
    return verdict;
  TileDotOp::Properties before = dot.getProperties();
  choice.applyTo(dot, options);
  std::optional<std::string> misfit = dot.findMisfit();
  if (misfit) {
    dot.getProperties() = before;
    return refuse(op, *misfit);
  }
  if (options.addsInF32 && dot.getType().getElementType().isF32()) {
    ImplicitLocOpBuilder builder(op->getLoc(), op);
    Value zeros =
        arith::ConstantOp::create(builder, builder.getZeroAttr(dot.getType()));
    builder.setInsertionPointAfter(op);
    auto sum = arith::AddFOp::create(builder, dot.getC(), dot);
    rewriter.replaceAllUsesExcept(dot, sum, sum);
    dot.getCMutable().set(zeros);
    // The slot is free as soon as the tensor core has read it.
    if (auto release = dyn_cast<RingReleaseOp>(sum->getNextNode()))
      release->moveBefore(sum);
  }
  return std::nullopt;
}

/// Loops over tiles of `shape` and steps of `k`, with the sums in registers.
static TileDotOp createLoops(ImplicitLocOpBuilder &builder,
                             const Contraction &contraction, Type sumType,
                             Position shape, int64_t k) {
  linalg::LinalgOp op = contraction.op;
  SmallVector<OpFoldResult> sizes = getLoopSizes(builder, op);
  SmallVector<int64_t> extents(sizes.size(), 1);
  extents[contraction.m] = shape.row;
  extents[contraction.n] = shape.column;
  extents[contraction.k] = k;
  Value zero = arith::ConstantIndexOp::create(builder, 0);
  SmallVector<Value> counters(sizes.size(), zero);
  auto enter = [&](unsigned loop, ValueRange carried) -> scf::ForOp {
    if (auto size = getConstantIntValue(sizes[loop]);
        size && *size <= extents[loop])
      return {};
    Value end =
        getValueOrCreateConstantIndexOp(builder, op.getLoc(), sizes[loop]);
    auto steps = scf::ForOp::create(
        builder, zero, end,
        arith::ConstantIndexOp::create(builder, extents[loop]), carried);
    builder.setInsertionPointToStart(steps.getBody());
    counters[loop] = steps.getInductionVar();
    return steps;
  };
  auto load = [&](MmaOperand operand) {
    AffineMap map = op.getIndexingMapsArray()[int(operand)];
    Value memref = op->getOperand(int(operand));
    auto [rows, columns] = contraction.getLoops(operand);
    auto getDim = [&](unsigned loop) -> int64_t {
      return *map.getResultPosition(builder.getAffineDimExpr(loop));
    };
    return TileLoadOp::create(
        builder,
        RankedTensorType::get({extents[rows], extents[columns]},
                              getElementTypeOrSelf(memref)),
        memref, applyPermutationMap<Value>(map, counters),
        builder.getDenseI64ArrayAttr({getDim(rows), getDim(columns)}));
  };

  for (unsigned loop : contraction.batches)
    enter(loop, {});
  enter(contraction.m, {});
  enter(contraction.n, {});
  TileLoadOp first = load(MmaOperand::C);
  Value sums = resizeElements(builder, first, sumType);
  SmallVector<scf::ForOp> loops;
  for (unsigned loop : llvm::concat<const unsigned>(contraction.otherReductions,
                                                    ArrayRef(contraction.k)))
    if (scf::ForOp steps = enter(loop, sums))
      sums = loops.emplace_back(steps).getRegionIterArg(0);
  Value a = load(MmaOperand::A), b = load(MmaOperand::B);
  TileDotOp dot = contraction.createDot(builder, a, b, sums);
  sums = dot;
  for (scf::ForOp steps : llvm::reverse(loops)) {
    scf::YieldOp::create(builder, sums);
    builder.setInsertionPointAfter(steps);
    sums = steps.getResult(0);
  }
  TileStoreOp::create(
      builder, resizeElements(builder, sums, contraction.getResultType()),
      first.getMemref(), first.getIndices(), first.getDimsAttr());
  return dot;
}

Verdict nv::rewriteAsDots(RewriterBase &rewriter, Operation *op,
                          const TensorCoreOptions &options) {
  Contraction contraction;
  if (Verdict verdict = contraction.match(op))
    return verdict;
  Operation *kernel = getEnclosingKernel(op);
  if (!kernel || !isKernel(kernel))
    return refuse(
        op, "it is not in a kernel; move it into a gpu.launch, or inline the "
            "function that holds it");
  int64_t threads = countThreads(kernel);
  if (threads % kWarpSize)
    return refuse(op, "its block has " + Twine(threads) +
                          " threads, but needs whole warps");
  if (Verdict verdict = checkWarpgroups(op, options))
    return verdict;
  LaneIndexing lanes(op);
  bool isCollective = lanes.isCollective(op);
  if (!isCollective && options.unit == DotUnit::WGMMA)
    return refuse(op, "the whole block must reach it, with the same operands");
  for (Operation *outer = op; (outer = outer->getParentOp()) != kernel;)
    if (!lanes.hasUniformControl(outer, kWarpSize))
      return refuse(op, "only some lanes of a warp may reach it");
  for (Value operand : op->getOperands())
    if (lanes.get(operand).constancy < kWarpSize)
      return refuse(op, "the lanes of a warp may give it different operands");

  // Each warp gets about 32 by 32 sums, or each warpgroup 64 by 64.
  int warpBits =
      isCollective && threads ? llvm::Log2_64(threads / kWarpSize) : 0;
  Position shape{32 << (warpBits + 1) / 2, 32 << warpBits / 2};
  Type a = contraction.getInputType(MmaOperand::A),
       b = contraction.getInputType(MmaOperand::B);
  int64_t k = std::max<int64_t>(512 / a.getIntOrFloatBitWidth(), 16);
  SmallVector<int64_t> ranges = contraction.op.getStaticLoopRanges();
  for (auto [extent, loop] : {std::pair(&shape.row, contraction.m),
                              {&shape.column, contraction.n},
                              {&k, contraction.k}})
    if (ranges[loop] > 0)
      *extent = std::min<int64_t>(*extent, ranges[loop]);
  Choice choice;
  Type sumType = contraction.getResultType();
  if (choice.make(op, options, a, b, sumType, shape, k))
    if (Verdict verdict =
            choice.make(op, options, a, b,
                        sumType = contraction.getWideSumType(), shape, k))
      return verdict;
  if (llvm::is_contained(ranges, 0)) {
    rewriter.eraseOp(op);
    return std::nullopt;
  }

  ImplicitLocOpBuilder builder(op->getLoc(), op);
  if (isCollective) {
    gpu::BarrierOp::create(builder);
    builder.setInsertionPoint(gpu::BarrierOp::create(builder));
  } else {
    WarpBarrierOp::create(builder);
    builder.setInsertionPoint(WarpBarrierOp::create(builder));
  }
  if (!isCollective || !threads) {
    Operation *team =
        isCollective
            ? RoleOp::create(builder, 0, 1, IntegerAttr()).getOperation()
            : EachWarpOp::create(builder, TypeRange());
    builder.createBlock(&team->getRegion(0));
    builder.setInsertionPoint(YieldOp::create(builder));
  }
  choice.applyTo(
      createLoops(builder, contraction, sumType,
                  {int64_t(llvm::alignTo(shape.row, choice.unit.row)),
                   int64_t(llvm::alignTo(shape.column, choice.unit.column))},
                  llvm::alignTo(k, choice.k)),
      options);
  rewriter.eraseOp(op);
  return std::nullopt;
}
