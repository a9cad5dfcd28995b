// Where the host can compute an integer that must fit a type, it does so before
// the launch, and asserts that it fits.

#include "mlir-nvgpu/Transforms/Arithmetic.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::arith;

IntegerType nv::getTypeToFit(Operation *op) {
  if (!isa<MaxSIOp>(op) || !op->getResult(0).getType().isInteger(64))
    return {};
  auto mark = op->getAttrOfType<TypeAttr>("nvgpu.fits");
  auto type = mark ? dyn_cast<IntegerType>(mark.getValue()) : nullptr;
  return type && llvm::is_contained({8, 16, 32, 64}, type.getWidth()) ? type
                                                                      : nullptr;
}

static Value compare(ImplicitLocOpBuilder &b, CmpIPredicate predicate,
                     Value value, int64_t constant) {
  return CmpIOp::create(
      b, predicate, value,
      ConstantOp::create(b, b.getIntegerAttr(value.getType(), constant)));
}

/// Replaces `promise` by an assertion on `value`, unless an excuse holds.
static void assertFits(ImplicitLocOpBuilder &b, Operation *promise, Value value,
                       ArrayRef<Value> excuses = {}) {
  IntegerType type = nv::getTypeToFit(promise);
  unsigned bits = type.getWidth();
  int64_t low = type.isUnsigned() ? 0 : llvm::minIntN(bits),
          high = type.isUnsigned() && bits < 64 ? llvm::maxUIntN(bits)
                                                : llvm::maxIntN(bits);
  Value holds = AndIOp::create(b, compare(b, CmpIPredicate::sge, value, low),
                               compare(b, CmpIPredicate::sle, value, high));
  for (Value excuse : excuses)
    holds = OrIOp::create(b, holds, excuse);
  cf::AssertOp::create(b, holds,
                       (Twine("this integer does not fit in ") +
                        (type.isUnsigned() ? "uint" : "int") + Twine(bits) +
                        "; use a wider type, or astype to let it wrap")
                           .str());
  promise->getResult(0).replaceAllUsesWith(promise->getOperand(0));
  promise->erase();
}

namespace {
/// Copies the integer arithmetic of a kernel that is the same in all threads to
/// just before its launch. The next folding drops what no assertion needs.
class HostCopy {
public:
  explicit HostCopy(gpu::LaunchOp launch)
      : launch(launch), b(launch.getLoc(), launch) {
    launch.getBody().walk([&](Operation *op) { copy(op); });
  }

  void check(Operation *promise);

private:
  /// Null if only the GPU knows `value`.
  Value find(Value value) {
    return launch.getBody().isAncestor(value.getParentRegion())
               ? copies.lookupOrNull(value)
               : value;
  }
  void copy(Operation *op);
  void copyChoice(scf::IfOp choice);

  gpu::LaunchOp launch;
  ImplicitLocOpBuilder b;
  IRMapping copies;
};
} // namespace

void HostCopy::copyChoice(scf::IfOp choice) {
  for (OpResult result : choice.getResults()) {
    unsigned number = result.getResultNumber();
    Value condition = find(choice.getCondition()),
          first = find(choice.thenYield().getOperand(number)),
          second = find(choice.elseYield().getOperand(number));
    if (condition && first && second && result.getType().isIntOrIndex())
      copies.map(result,
                 SelectOp::create(b, condition, first, second).getResult());
  }
}

void HostCopy::copy(Operation *op) {
  b.setLoc(op->getLoc());
  if (auto choice = dyn_cast<scf::IfOp>(op))
    return copyChoice(choice);
  if (auto size = dyn_cast<gpu::GridDimOp>(op)) {
    auto [x, y, z] = launch.getGridSizeOperandValues();
    return copies.map(size, std::array{x, y, z}[int(size.getDimension())]);
  }
  auto isInteger = [](Type type) { return type.isIntOrIndex(); };
  bool isArithmetic = isa_and_nonnull<ArithDialect>(op->getDialect()) &&
                      op->getNumResults() == 1 &&
                      isInteger(op->getResultTypes()[0]) &&
                      llvm::all_of(op->getOperandTypes(), isInteger);
  if ((!isArithmetic && !isa<memref::DimOp>(op)) ||
      !llvm::all_of(op->getOperands(), [&](Value v) { return find(v); }))
    return;
  if (nv::getTypeToFit(op))
    return copies.map(op->getResult(0), find(op->getOperand(0)));
  Operation *copy = op->clone(copies);
  // A division leaves the branch that kept its divisor from being zero.
  if (isArithmetic && !isSpeculatable(op)) {
    Value divisor = copy->getOperand(1);
    copy->setOperand(
        1, MaxUIOp::create(
               b, divisor,
               ConstantOp::create(b, b.getIntegerAttr(divisor.getType(), 1))));
  }
  b.insert(copy);
}

/// A value is excused if the host can tell that the kernel never comes to it.
void HostCopy::check(Operation *promise) {
  Value value = find(promise->getOperand(0));
  if (!value)
    return;
  b.setLoc(promise->getLoc());
  auto [x, y, z] = launch.getGridSizeOperandValues();
  SmallVector<Value> excuses;
  for (Value size : {x, y, z})
    excuses.push_back(compare(b, CmpIPredicate::eq, size, 0));
  for (Region *region = promise->getParentRegion(); region != &launch.getBody();
       region = region->getParentRegion()) {
    if (auto choice = dyn_cast<scf::IfOp>(region->getParentOp());
        choice && find(choice.getCondition()))
      excuses.push_back(compare(b,
                                region == &choice.getThenRegion()
                                    ? CmpIPredicate::eq
                                    : CmpIPredicate::ne,
                                find(choice.getCondition()), 0));
    if (auto loop = dyn_cast<scf::ForOp>(region->getParentOp());
        loop && find(loop.getLowerBound()) && find(loop.getUpperBound()))
      excuses.push_back(CmpIOp::create(b, CmpIPredicate::sge,
                                       find(loop.getLowerBound()),
                                       find(loop.getUpperBound())));
  }
  assertFits(b, promise, value, excuses);
}

void nv::checkIntegersOnHost(Operation *root) {
  SmallVector<Operation *> promises;
  root->walk([&](Operation *op) {
    if (getTypeToFit(op) && !op->getParentOfType<gpu::GPUModuleOp>())
      promises.push_back(op);
  });
  std::map<Operation *, HostCopy> launches;
  for (Operation *promise : promises) {
    if (auto launch = promise->getParentOfType<gpu::LaunchOp>()) {
      launches.try_emplace(launch, launch).first->second.check(promise);
    } else {
      ImplicitLocOpBuilder b(promise->getLoc(), promise);
      assertFits(b, promise, promise->getOperand(0));
    }
  }
}
