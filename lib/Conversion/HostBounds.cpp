#include "mlir-nvgpu/Conversion/HostBounds.h"

#include "mlir-nvgpu/Analysis/MemoryAccess.h"
#include "mlir-nvgpu/Analysis/Provenance.h"
#include "mlir-nvgpu/Dialect/NVGPU.h"
#include "mlir-nvgpu/Transforms/Contract.h"
#include "mlir-nvgpu/Transforms/Span.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::nv;
using arith::CmpIPredicate;

namespace {
/// Adds the checks of one op.
class Checker : public ImplicitLocOpBuilder {
public:
  explicit Checker(Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op), op(op) {}

  void checkElement(Value memref, ValueRange indices, Value isIdle = {});
  /// `count` elements in a row.
  void checkRun(Value memref, ValueRange indices, Value count);
  /// The active lanes, each at its offset from the indexed element, by default
  /// its own number.
  void checkLanes(Value memref, ValueRange indices, Value mask,
                  Value offsets = {});

  void checkSubView(memref::SubViewOp view);
  void checkByteView(memref::ViewOp view);
  void checkCast(memref::CastOp view);
  /// That the op's result lies in `outer`.
  void checkInside(Value outer);

  Value index(int64_t value) { return create<arith::ConstantIndexOp>(value); }
  Value reduce(vector::CombiningKind kind, Value lanes) {
    return create<vector::ReductionOp>(kind, lanes);
  }

private:
  template <typename Op>
  Value apply(Value a, Value b) {
    return createOrFold<Op>(a, b);
  }
  Value compare(CmpIPredicate predicate, Value a, Value b) {
    return createOrFold<arith::CmpIOp>(predicate, a, b);
  }
  Value get(OpFoldResult value) {
    return getValueOrCreateConstantIndexOp(*this, getLoc(), value);
  }
  Value getSize(Value memref, int64_t dim) {
    return createOrFold<memref::DimOp>(memref, dim);
  }
  /// Negative indices are large ones.
  Value isIndexOf(Value place, Value memref, int64_t dim) {
    return compare(CmpIPredicate::ult, place, getSize(memref, dim));
  }
  void require(Value holds, Value isIdle, const Twine &problem);
  void requireIndex(Value place, Value memref, int64_t dim, Value isIdle);
  /// The elements from `low` to `high` past the indexed one, in memory's order.
  void requireReach(Value memref, ValueRange indices, Value low, Value high,
                    Value isIdle);

  Operation *op;
};
} // namespace

void Checker::require(Value holds, Value isIdle, const Twine &problem) {
  if (isIdle)
    holds = apply<arith::OrIOp>(holds, isIdle);
  if (!matchPattern(holds, m_One()))
    create<cf::AssertOp>(
        holds, (op->getName().getStringRef() + " on the host " + problem).str())
        ->setAttr(kBoundsCheckAttr, getUnitAttr());
}

void Checker::requireIndex(Value place, Value memref, int64_t dim,
                           Value isIdle) {
  require(isIndexOf(place, memref, dim), isIdle,
          llvm::formatv("reaches outside dimension {0} of {1}", dim,
                        describeBuffer(memref)));
}

void Checker::checkElement(Value memref, ValueRange indices, Value isIdle) {
  for (auto [dim, place] : llvm::enumerate(indices))
    requireIndex(place, memref, dim, isIdle);
}

void Checker::requireReach(Value memref, ValueRange indices, Value low,
                           Value high, Value isIdle) {
  if (!Span::canMeasure(memref))
    return;
  Span span(*this, memref);
  Value start = span.placement.front();
  for (auto [place, stride] :
       llvm::zip(indices, llvm::drop_begin(span.placement)))
    start = apply<arith::AddIOp>(start, apply<arith::MulIOp>(place, stride));
  // In elements, as the bytes of a wild offset could wrap round.
  auto getOffset = [&](Value address) {
    return apply<arith::DivSIOp>(apply<arith::SubIOp>(address, start),
                                 index(getElementBytes(memref)));
  };
  Value holds = apply<arith::AndIOp>(
      compare(CmpIPredicate::sge, low, getOffset(span.first)),
      compare(CmpIPredicate::slt, high, getOffset(span.end)));
  require(compare(CmpIPredicate::ugt, holds, span.isEmpty), isIdle,
          "reaches outside " + describeBuffer(memref));
}

void Checker::checkRun(Value memref, ValueRange indices, Value count) {
  Value isIdle = compare(CmpIPredicate::eq, count, index(0)),
        last = apply<arith::SubIOp>(count, index(1));
  checkElement(memref, indices, isIdle);
  // Without a layout there are no gaps, so a run may go on into the next row.
  if (indices.empty() ||
      cast<MemRefType>(memref.getType()).getLayout().isIdentity())
    return requireReach(memref, indices, index(0), last, isIdle);
  requireIndex(apply<arith::AddIOp>(indices.back(), last), memref,
               indices.size() - 1, isIdle);
}

void Checker::checkLanes(Value memref, ValueRange indices, Value mask,
                         Value offsets) {
  using vector::CombiningKind;
  auto type = cast<VectorType>(mask.getType()).clone(getI64Type());
  if (type.getRank() != 1 || type.isScalable())
    return;
  auto constant = [&](ArrayRef<int64_t> values) -> Value {
    return create<arith::ConstantOp>(DenseElementsAttr::get(type, values));
  };
  bool isGather = bool(offsets);
  if (!isGather)
    offsets = constant(llvm::to_vector(llvm::seq(type.getNumElements())));
  else if (cast<VectorType>(offsets.getType()).getElementType().isIndex())
    offsets = create<arith::IndexCastOp>(type, offsets);
  else if (offsets.getType() != type)
    offsets = create<arith::ExtSIOp>(type, offsets);
  auto getExtreme = [&](CombiningKind kind, int64_t neutral) -> Value {
    Value active = create<arith::SelectOp>(mask, offsets, constant(neutral));
    return create<arith::IndexCastOp>(getIndexType(), reduce(kind, active));
  };
  Value low = getExtreme(CombiningKind::MINSI, INT64_MAX),
        high = getExtreme(CombiningKind::MAXSI, INT64_MIN),
        isIdle = compare(CmpIPredicate::sgt, low, high);
  if (isGather || indices.empty())
    return requireReach(memref, indices, low, high, isIdle);
  SmallVector<Value> first(indices);
  first.back() = apply<arith::AddIOp>(first.back(), low);
  Value count = apply<arith::AddIOp>(apply<arith::SubIOp>(high, low), index(1));
  checkRun(memref, first, create<arith::SelectOp>(isIdle, index(0), count));
}

void nv::guardAccesses(ModuleOp module) {
  module.walk([](Operation *op) {
    Checker checker(op);
    llvm::TypeSwitch<Operation *>(op)
        .Case<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp,
              memref::GenericAtomicRMWOp>([&](auto access) {
          checker.checkElement(access.getMemref(), access.getIndices());
        })
        .Case<vector::LoadOp, vector::StoreOp>([&](auto access) {
          if (isa<VectorType>(access.getMemRefType().getElementType()))
            return checker.checkElement(access.getBase(), access.getIndices());
          checker.checkRun(
              access.getBase(), access.getIndices(),
              checker.index(access.getVectorType().getNumElements()));
        })
        .Case<vector::MaskedLoadOp, vector::MaskedStoreOp>([&](auto access) {
          checker.checkLanes(access.getBase(), access.getIndices(),
                             access.getMask());
        })
        .Case<vector::GatherOp, vector::ScatterOp>([&](auto access) {
          checker.checkLanes(access.getBase(), access.getOffsets(),
                             access.getMask(), access.getIndices());
        })
        .Case<vector::ExpandLoadOp, vector::CompressStoreOp>([&](auto access) {
          VectorType mask = access.getMaskVectorType();
          if (mask.getRank() != 1)
            return;
          Value ones = arith::ExtUIOp::create(
              checker, mask.clone(checker.getI64Type()), access.getMask());
          checker.checkRun(
              access.getBase(), access.getIndices(),
              arith::IndexCastOp::create(
                  checker, checker.getIndexType(),
                  checker.reduce(vector::CombiningKind::ADD, ones)));
        });
  });
}

void Checker::checkSubView(memref::SubViewOp view) {
  Value isEmpty = create<arith::ConstantIntOp>(0, 1);
  for (OpFoldResult size : view.getMixedSizes())
    isEmpty = apply<arith::OrIOp>(
        isEmpty, compare(CmpIPredicate::eq, get(size), index(0)));
  for (auto [dim, range] :
       llvm::enumerate(getOrCreateRanges(view, *this, getLoc()))) {
    Value first = get(range.offset),
          steps = apply<arith::SubIOp>(get(range.size), index(1)),
          last = apply<arith::AddIOp>(
              first, apply<arith::MulIOp>(steps, get(range.stride)));
    for (Value place : {first, steps, last})
      requireIndex(place, view.getSource(), dim, isEmpty);
  }
}

void Checker::checkByteView(memref::ViewOp view) {
  if (!Span::canMeasure(view))
    return;
  MemRefType type = view.getType();
  Value count = index(1);
  for (OpFoldResult size :
       getMixedValues(type.getShape(), view.getSizes(), *this))
    count = apply<arith::MulIOp>(count, get(size));
  Value bytes = getStorageBits(type.getElementType()) == 4
                    ? apply<arith::CeilDivUIOp>(count, index(2))
                    : apply<arith::MulIOp>(count, index(getElementBytes(view)));
  checkRun(view.getSource(), view.getByteShift(), bytes);
}

/// The values that a type fixes replace those that the memref came with.
void Checker::checkCast(memref::CastOp view) {
  auto type = dyn_cast<MemRefType>(view.getType());
  if (!type)
    return;
  std::string problem = llvm::formatv("takes {0} for {1}, which it is not",
                                      describeBuffer(view.getSource()), type);
  Value source = view.getSource();
  if (isa<UnrankedMemRefType>(source.getType())) {
    require(compare(CmpIPredicate::eq, createOrFold<memref::RankOp>(source),
                    index(type.getRank())),
            {}, problem);
    SmallVector<int64_t> dynamic(type.getRank(), ShapedType::kDynamic);
    source = create<memref::CastOp>(
        MemRefType::get(
            dynamic, type.getElementType(),
            getAttr<StridedLayoutAttr>(ShapedType::kDynamic, dynamic),
            type.getMemorySpace()),
        source);
  }
  for (auto [dim, size] : llvm::enumerate(type.getShape()))
    if (ShapedType::isStatic(size))
      require(compare(CmpIPredicate::eq, getSize(source, dim), index(size)), {},
              problem);
  checkInside(source);
}

void Checker::checkInside(Value outer) {
  Value view = op->getResult(0);
  if (!Span::canMeasure(view) || !Span::canMeasure(outer) ||
      getStorageBits(cast<MemRefType>(view.getType()).getElementType()) == 4)
    return;
  setInsertionPointAfter(op);
  Span inner(*this, view), whole(*this, outer);
  Value holds = apply<arith::AndIOp>(
      compare(CmpIPredicate::uge, inner.first, whole.first),
      compare(CmpIPredicate::ule, inner.end, whole.end));
  require(compare(CmpIPredicate::ugt, holds, whole.isEmpty), inner.isEmpty,
          "reaches outside " + describeBuffer(outer));
}

/// The memref that is all of the memory behind `memref`, if that is known. A
/// `reinterpret_cast` may reach any part of it.
static Value findAllocation(Value memref) {
  Value root = getRoot(memref);
  Operation *function = getFunctionOfArgument(root);
  bool isWhole =
      function
          ? SymbolTable::symbolKnownUseEmpty(function, function->getParentOp())
          : isa_and_nonnull<memref::AllocOp, memref::AllocaOp, gpu::AllocOp,
                            memref::GetGlobalOp>(root.getDefiningOp());
  return isWhole ? root : Value();
}

/// The memrefs that a function may access, or hand to other host code.
static SmallVector<Value> findAccessed(func::FuncOp function) {
  SmallVector<Value> accessed;
  function.walk([&](Operation *op) {
    if (isa<gpu::LaunchFuncOp, TmaCreateDescriptorOp, gpu::DeallocOp,
            memref::DeallocOp>(op) ||
        (!isa<func::ReturnOp>(op) && isMemoryEffectFree(op)))
      return;
    for (Value operand : op->getOperands())
      if (isa<BaseMemRefType>(operand.getType()))
        accessed.push_back(operand);
  });
  return accessed;
}

namespace {
struct GuardHostViews : PassWrapper<GuardHostViews, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(GuardHostViews)
  StringRef getName() const override { return "GuardHostViews"; }
  StringRef getArgument() const override { return "nvgpu-guard-host-views"; }

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect, cf::ControlFlowDialect>();
  }

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (Value memref : traceMemory(findAccessed(function)))
        if (Operation *op = memref.getDefiningOp())
          guardView(op);
  }

  static void guardView(Operation *op) {
    Checker checker(op);
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](memref::SubViewOp view) { checker.checkSubView(view); })
        .Case([&](memref::ViewOp view) { checker.checkByteView(view); })
        .Case([&](memref::CastOp view) { checker.checkCast(view); })
        .Case<memref::ExpandShapeOp, memref::CollapseShapeOp>(
            [&](auto view) { checker.checkInside(view.getSrc()); })
        .Case([&](memref::ReinterpretCastOp view) {
          if (Value allocation = findAllocation(view))
            checker.checkInside(allocation);
        });
  }
};
} // namespace

std::unique_ptr<Pass> nv::createGuardHostViews() {
  return std::make_unique<GuardHostViews>();
}
