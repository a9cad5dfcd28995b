#include "mlir-nvgpu/Analysis/Assertions.h"

#include "mlir-nvgpu/Analysis/LaneFacts.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Dominance.h"

using namespace mlir;
using namespace mlir::nv;

/// Python's `a and b` is `b if a else a`.
static bool isConjunction(Operation *op) {
  auto choice = dyn_cast<arith::SelectOp>(op);
  return choice ? choice.getFalseValue() == choice.getCondition()
                : isa<arith::AndIOp>(op);
}

static bool isAsserted(Operation *condition, Operation *user) {
  SetVector<Operation *> uses(llvm::from_range, condition->getUsers());
  for (size_t i = 0; i < uses.size(); ++i) {
    if (isa<cf::AssertOp>(uses[i]) &&
        DominanceInfo().properlyDominates(uses[i], user))
      return true;
    if (isConjunction(uses[i]))
      uses.insert_range(uses[i]->getUsers());
  }
  return false;
}

static bool isAssertedEquality(Operation *test, Operation *user) {
  auto compare = dyn_cast<arith::CmpIOp>(test);
  return compare && compare.getPredicate() == arith::CmpIPredicate::eq &&
         isAsserted(test, user);
}

int64_t nv::getAssertedDivisor(Value size, Operation *user) {
  int64_t divisor = 1;
  for (Operation *rest : size.getUsers()) {
    if (!isa<arith::RemUIOp, arith::RemSIOp>(rest) ||
        rest->getOperand(0) != size)
      continue;
    int64_t modulus = getConstantIntValue(rest->getOperand(1)).value_or(1);
    for (Operation *test : rest->getUsers())
      if (isAssertedEquality(test, user) && isZeroInteger(test->getOperand(1)))
        divisor =
            std::max(divisor, LaneFacts::ofConstant(modulus).divisibility);
  }
  return divisor;
}

SmallVector<Value> Dimension::getReads() const {
  SmallVector<Value> reads;
  for (Operation *user : memref.getUsers())
    if (auto read = dyn_cast<memref::DimOp>(user);
        read && read.getConstantIndex() == number)
      reads.push_back(read);
  return reads;
}

static bool keepsValue(Operation *cast) {
  return isa_and_nonnull<arith::IndexCastOp>(cast) &&
         (cast->getOperand(0).getType().isInteger(64) ||
          cast->getResult(0).getType().isInteger(64));
}

bool nv::isAssertedEqual(ArrayRef<Value> sizes, Dimension dimension,
                         Operation *user) {
  SetVector<Value> equal(llvm::from_range, sizes);
  for (size_t i = 0; i < equal.size(); ++i) {
    Value size = equal[i];
    if (auto read = size.getDefiningOp<memref::DimOp>();
        read && read.getConstantIndex())
      equal.insert_range(
          Dimension{read.getSource(), *read.getConstantIndex()}.getReads());
    if (keepsValue(size.getDefiningOp()))
      equal.insert(size.getDefiningOp()->getOperand(0));
    for (Operation *use : size.getUsers())
      if (keepsValue(use))
        equal.insert(use->getResult(0));
      else if (isAssertedEquality(use, user))
        equal.insert_range(use->getOperands());
  }
  return llvm::any_of(dimension.getReads(),
                      [&](Value read) { return equal.contains(read); });
}
