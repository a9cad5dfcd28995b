#include "mlir-nvgpu/Analysis/Overlap.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::nv;

namespace {
/// `constant + sum of coefficient * variable`, taken modulo `modulus` if set.
struct LinearForm {
  void add(OpFoldResult term, int64_t scale);
  bool add(AffineExpr expr, affine::AffineApplyOp apply, int64_t scale);

  llvm::SmallDenseMap<Value, int64_t> coefficients;
  int64_t constant = 0, modulus = 0;
  /// How many more ops are looked through. Those past it are variables.
  int budget = 1024;
};
} // namespace

bool LinearForm::add(AffineExpr expr, affine::AffineApplyOp apply,
                     int64_t scale) {
  if (auto number = dyn_cast<AffineConstantExpr>(expr)) {
    constant += scale * number.getValue();
  } else if (auto dim = dyn_cast<AffineDimExpr>(expr)) {
    add(apply.getOperand(dim.getPosition()), scale);
  } else if (auto symbol = dyn_cast<AffineSymbolExpr>(expr)) {
    add(apply.getOperand(apply.getMap().getNumDims() + symbol.getPosition()),
        scale);
  } else {
    auto binary = cast<AffineBinaryOpExpr>(expr);
    if (expr.getKind() == AffineExprKind::Add)
      return add(binary.getLHS(), apply, scale) &&
             add(binary.getRHS(), apply, scale);
    auto factor = dyn_cast<AffineConstantExpr>(binary.getRHS());
    return expr.getKind() == AffineExprKind::Mul && factor &&
           add(binary.getLHS(), apply, scale * factor.getValue());
  }
  return true;
}

void LinearForm::add(OpFoldResult term, int64_t scale) {
  if (auto number = getConstantIntValue(term)) {
    constant += scale * *number;
    return;
  }
  Value value = cast<Value>(term);
  Operation *op = budget-- > 0 ? value.getDefiningOp() : nullptr;
  if (isa_and_nonnull<arith::AddIOp, arith::SubIOp>(op)) {
    add(op->getOperand(0), scale);
    return add(op->getOperand(1), isa<arith::AddIOp>(op) ? scale : -scale);
  }
  if (isa_and_nonnull<arith::MulIOp>(op))
    for (int side : {0, 1})
      if (auto factor = getConstantIntValue(op->getOperand(side)))
        return add(op->getOperand(1 - side), scale * *factor);
  if (auto apply = dyn_cast_or_null<affine::AffineApplyOp>(op))
    if (LinearForm sum = *this;
        sum.add(apply.getMap().getResult(0), apply, scale)) {
      *this = sum;
      return;
    }
  if ((coefficients[value] += scale) == 0)
    coefficients.erase(value);
}

static LinearForm getForm(const MemoryAccess::Index &index) {
  LinearForm form;
  for (OpFoldResult term : index.terms)
    form.add(term, 1);
  if (form.constant || form.coefficients.size() != 1 ||
      form.coefficients.begin()->second != 1 || index.extent != 1)
    return form;

  // The slot of a ring.
  Operation *op = form.coefficients.begin()->first.getDefiningOp();
  LinearForm ring;
  if (isa_and_nonnull<arith::RemUIOp, arith::RemSIOp, arith::AndIOp>(op)) {
    ring.add(op->getOperand(0), 1);
    ring.modulus = getConstantIntValue(op->getOperand(1)).value_or(-1);
    if (isa<arith::AndIOp>(op))
      ring.modulus = llvm::isMask_64(ring.modulus) ? ring.modulus + 1 : 0;
  } else if (auto apply = dyn_cast_or_null<affine::AffineApplyOp>(op)) {
    auto mod = dyn_cast<AffineBinaryOpExpr>(apply.getMap().getResult(0));
    if (mod && mod.getKind() == AffineExprKind::Mod &&
        isa<AffineConstantExpr>(mod.getRHS()) &&
        ring.add(mod.getLHS(), apply, 1))
      ring.modulus = cast<AffineConstantExpr>(mod.getRHS()).getValue();
  }
  return ring.modulus > 0 && ring.constant >= 0 ? ring : form;
}

/// How much `variable` grows over `distance`.
static std::optional<int64_t> getGrowth(Value variable, Distance distance) {
  if (!distance.loop ||
      !distance.loop->isAncestor(variable.getParentBlock()->getParentOp()))
    return 0;
  auto loop = cast<LoopLikeOpInterface>(distance.loop);
  if (!distance.iterations || variable != loop.getSingleInductionVar())
    return std::nullopt;
  std::optional<int64_t> step = getConstantIntValue(*loop.getSingleStep());
  return step ? std::optional(*step * distance.iterations) : std::nullopt;
}

static bool areApart(const MemoryAccess::Index &earlier,
                     const MemoryAccess::Index &later,
                     const LaneIndexing *lanes, Distance distance) {
  LinearForm first = getForm(earlier), second = getForm(later);
  if (first.coefficients != second.coefficients ||
      first.modulus != second.modulus)
    return false;
  int64_t gap = second.constant - first.constant;
  for (auto [variable, coefficient] : first.coefficients) {
    std::optional<int64_t> growth = getGrowth(variable, distance);
    if (!growth || (lanes && !lanes->get(variable).isUniform()))
      return false;
    gap += coefficient * *growth;
  }
  if (first.modulus)
    return gap % first.modulus != 0;
  return (earlier.extent >= 0 && gap >= earlier.extent) ||
         (later.extent >= 0 && -gap >= later.extent);
}

bool nv::haveSameBase(const MemoryAccess &a, const MemoryAccess &b) {
  if (!a.base || !b.base || a.indices.size() != b.indices.size())
    return false;
  auto first = a.base.getDefiningOp<memref::GetGlobalOp>();
  auto second = b.base.getDefiningOp<memref::GetGlobalOp>();
  if (first && second)
    return first.getName() == second.getName();
  // Any other view may be a different part of its buffer from time to time.
  auto view = a.base.getDefiningOp<memref::ViewOp>();
  return a.base == b.base &&
         (getRoot(a.base) == a.base
              ? !isa<BlockArgument>(a.base) ||
                    !isa<LoopLikeOpInterface>(
                        cast<BlockArgument>(a.base).getOwner()->getParentOp())
              : view && getConstantIntValue(view.getByteShift()));
}

bool nv::areIndicesApart(const MemoryAccess &earlier, const MemoryAccess &later,
                         const LaneIndexing *lanes, Distance distance) {
  return haveSameBase(earlier, later) &&
         llvm::any_of(llvm::zip(earlier.indices, later.indices),
                      [&](auto pair) {
                        return areApart(std::get<0>(pair), std::get<1>(pair),
                                        lanes, distance);
                      });
}
