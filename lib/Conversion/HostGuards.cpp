#include "HostGuards.h"

#include "mlir-nvgpu/Analysis/Symbols.h"
#include "mlir-nvgpu/Conversion/HostBounds.h"
#include "mlir-nvgpu/Transforms/Contract.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Index/IR/IndexOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/DataLayoutInterfaces.h"

using namespace mlir;
using namespace mlir::arith;

constexpr int64_t kMaxStackBytes = 1 << 20;

static void guardDivision(ImplicitLocOpBuilder &b, Value dividend,
                          Value divisor, bool isSigned) {
  if (getConstantIntValue(divisor).value_or(0) > 0)
    return;
  auto vector = dyn_cast<VectorType>(divisor.getType());
  if (vector && vector.getRank() != 1) {
    bool hasRows = vector.getRank() > 0;
    for (int64_t row = 0; row < (hasRows ? vector.getDimSize(0) : 1); ++row) {
      ArrayRef<int64_t> position(&row, hasRows);
      guardDivision(b, vector::ExtractOp::create(b, dividend, position),
                    vector::ExtractOp::create(b, divisor, position), isSigned);
    }
    return;
  }
  Type element = getElementTypeOrSelf(divisor);
  unsigned bits = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  auto differs = [&](Value value, const APInt &number) -> Value {
    TypedAttr constant = b.getIntegerAttr(element, number);
    if (vector)
      constant = DenseElementsAttr::get(vector, Attribute(constant));
    return CmpIOp::create(b, CmpIPredicate::ne, value,
                          ConstantOp::create(b, constant));
  };
  Value isSafe = differs(divisor, APInt::getZero(bits));
  if (isSigned) {
    Value isOrdinary = differs(dividend, APInt::getSignedMinValue(bits));
    isSafe = AndIOp::create(
        b, isSafe,
        OrIOp::create(b, isOrdinary,
                      differs(divisor, APInt::getAllOnes(bits))));
  }
  if (vector)
    isSafe = vector::ReductionOp::create(b, vector::CombiningKind::AND, isSafe);
  cf::AssertOp::create(b, isSafe,
                       "an integer division is by zero, or overflows");
}

static void guardCopy(ImplicitLocOpBuilder &b, memref::CopyOp copy) {
  auto from = dyn_cast<MemRefType>(copy.getSource().getType());
  auto to = dyn_cast<MemRefType>(copy.getTarget().getType());
  for (int64_t dim = 0; from && to && dim < from.getRank(); ++dim) {
    if (!from.isDynamicDim(dim) && !to.isDynamicDim(dim))
      continue;
    Value size = memref::DimOp::create(b, copy.getSource(), dim);
    cf::AssertOp::create(
        b,
        CmpIOp::create(b, CmpIPredicate::eq, size,
                       memref::DimOp::create(b, copy.getTarget(), dim)),
        "memref.copy needs two memrefs of the same shape");
  }
}

/// The bytes of a buffer, or of each of its parts along the dynamic dimensions.
static uint64_t getStaticBytes(memref::AllocaOp buffer) {
  Type element = buffer.getType().getElementType();
  constexpr uint64_t kDescriptorBytes = 128;
  uint64_t bytes =
      element.isIntOrIndexOrFloat() || isa<VectorType, ComplexType>(element)
          ? DataLayout::closest(buffer).getTypeSize(element).getKnownMinValue()
          : kDescriptorBytes;
  for (int64_t size : buffer.getType().getShape())
    if (!ShapedType::isDynamic(size))
      bytes = llvm::SaturatingMultiply(bytes, uint64_t(size));
  return bytes;
}

/// Asserts that the stack has room for `bytes` times the product of `counts`.
static void guardStack(Operation *op, uint64_t bytes, ValueRange counts,
                       StringRef message) {
  constexpr StringLiteral kName = "nvgpuGetFreeStack";
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Type index = b.getIndexType();
  if (auto module = op->getParentOfType<ModuleOp>();
      !module.lookupSymbol(kName)) {
    auto top = OpBuilder::atBlockBegin(module.getBody());
    func::FuncOp::create(top, module.getLoc(), kName,
                         b.getFunctionType({}, index))
        .setPrivate();
  }
  Value room = func::CallOp::create(b, kName, index).getResult(0);
  // The product itself could overflow.
  for (Value count : counts)
    room = DivUIOp::create(
        b, room, MaxUIOp::create(b, count, ConstantIndexOp::create(b, 1)));
  cf::AssertOp::create(b,
                       CmpIOp::create(b, CmpIPredicate::ugt, room,
                                      ConstantIndexOp::create(b, bytes)),
                       message);
}

/// `frameBytes` is no less than the buffers of any chain of distinct functions.
static void guardRecursion(ModuleOp module, uint64_t frameBytes) {
  SymbolTable symbols(module);
  SmallVector<Operation *> calls;
  module.walk([&](func::CallIndirectOp call) { calls.push_back(call); });
  for (auto function : module.getOps<func::FuncOp>())
    if (!function.isExternal() && nv::isRecursive(function, symbols))
      function.walk([&](func::CallOp call) { calls.push_back(call); });
  for (Operation *call : calls)
    guardStack(call, frameBytes, {},
               "calls nest deeper than the host's stack allows; end the "
               "recursion, or use a loop");
}

LogicalResult nv::guardHostCode(ModuleOp module) {
  uint64_t frameBytes = 0;
  SmallVector<memref::AllocaOp> buffers;
  module.walk([&](memref::AllocaOp buffer) { buffers.push_back(buffer); });
  for (memref::AllocaOp buffer : buffers) {
    uint64_t bytes = getStaticBytes(buffer);
    if (!buffer.getType().hasStaticShape())
      guardStack(buffer, bytes, buffer.getDynamicSizes(),
                 "memref.alloca takes more than is left of the host's stack; "
                 "use memref.alloc");
    else if (bytes > kMaxStackBytes)
      return buffer.emitOpError()
             << "takes " << bytes << " bytes of the host's stack, but may take "
             << kMaxStackBytes << "; use memref.alloc";
    else
      frameBytes += bytes;
  }
  guardRecursion(module, frameBytes);
  // Python reads the contract only of the function that it calls.
  for (auto function : module.getOps<func::FuncOp>())
    if (!function.symbolKnownUseEmpty(module))
      assertContract(function);
  guardAccesses(module);
  module.walk([](Operation *op) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    bool isSigned = isa<DivSIOp, RemSIOp, index::DivSOp, index::RemSOp,
                        index::CeilDivSOp, index::FloorDivSOp>(op);
    if (isSigned ||
        isa<DivUIOp, RemUIOp, index::DivUOp, index::RemUOp, index::CeilDivUOp>(
            op))
      guardDivision(b, op->getOperand(0), op->getOperand(1), isSigned);
    if (auto copy = dyn_cast<memref::CopyOp>(op))
      guardCopy(b, copy);
  });
  return success();
}
