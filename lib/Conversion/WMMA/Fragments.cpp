#include "Fragments.h"

#include "mlir-nvgpu/Analysis/Kernels.h"
#include "mlir-nvgpu/Dialect/Types.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::nv;

MmaOperand nv::getRole(FragmentType type) {
  return MmaOperand(type.getOperand().front() - 'A');
}

Scalar nv::getFragmentScalar(FragmentType type, bool isBf16) {
  Type element = type.getElementType();
  if (isBf16 && element.isF16())
    return Scalar::BF16;
  if (element.isF32() && getRole(type) != MmaOperand::C)
    return Scalar::TF32;
  if (element.isInteger(8))
    return element.isUnsignedInteger() ? Scalar::U8 : Scalar::S8;
  return *getScalar(element);
}

std::optional<FragmentAccess> FragmentAccess::get(Operation *op) {
  auto describe = [](auto op, Value fragment, Value memref) {
    return FragmentAccess{op,
                          fragment,
                          getFragmentType(fragment),
                          cast<TypedValue<MemRefType>>(memref),
                          op.getIndices(),
                          op.getLeadDimension().getSExtValue(),
                          bool(op.getTransposeAttr())};
  };
  if (auto load = dyn_cast<gpu::SubgroupMmaLoadMatrixOp>(op))
    return describe(load, load.getRes(), load.getSrcMemref());
  if (auto store = dyn_cast<gpu::SubgroupMmaStoreMatrixOp>(op))
    return describe(store, store.getSrc(), store.getDstMemref());
  return std::nullopt;
}

Value nv::swapHalfFormat(ImplicitLocOpBuilder &b, Value vector) {
  auto type = cast<VectorType>(vector.getType());
  Type other = type.getElementType().isF16() ? b.getBF16Type() : b.getF16Type();
  return arith::BitcastOp::create(b, type.clone(other), vector);
}

Value nv::createElementwise(ImplicitLocOpBuilder &b, gpu::MMAElementwiseOp kind,
                            Type result, ValueRange operands) {
  using namespace arith;
  using Kind = gpu::MMAElementwiseOp;
  Value x = operands.front(), y = operands.back();
  switch (kind) {
  case Kind::ADDF:
    return AddFOp::create(b, x, y);
  case Kind::SUBF:
    return SubFOp::create(b, x, y);
  case Kind::MULF:
    return MulFOp::create(b, x, y);
  case Kind::DIVF:
    return DivFOp::create(b, x, y);
  case Kind::MAXF:
    return MaximumFOp::create(b, x, y);
  case Kind::MINF:
    return MinimumFOp::create(b, x, y);
  case Kind::NEGATEF:
    return NegFOp::create(b, x);
  case Kind::EXTF:
    return ExtFOp::create(b, result, x);
  case Kind::ADDI:
    return AddIOp::create(b, x, y);
  case Kind::SUBI:
    return SubIOp::create(b, x, y);
  case Kind::MULI:
    return MulIOp::create(b, x, y);
  case Kind::DIVS:
    return DivSIOp::create(b, x, y);
  case Kind::DIVU:
    return DivUIOp::create(b, x, y);
  case Kind::NEGATES:
    return SubIOp::create(b, ConstantOp::create(b, b.getZeroAttr(result)), x);
  }
  llvm_unreachable("the verifier allows no other kind");
}

static Value castTo(ImplicitLocOpBuilder &b, Type type, Value value) {
  return value.getType() == type
             ? value
             : UnrealizedConversionCastOp::create(b, type, value).getResult(0);
}

VectorType FragmentLowering::getHeldType(FragmentType type) const {
  Type element = type.getElementType();
  if (element.isInteger(8))
    element = IntegerType::get(type.getContext(), 8);
  // A type that only a signature names has not been checked.
  return VectorType::get(std::max<int64_t>(getSlots(type).size, 1), element);
}

Value FragmentLowering::lowerElementwise(ImplicitLocOpBuilder &b,
                                         gpu::SubgroupMmaElementwiseOp op,
                                         ValueRange held) {
  VectorType type = getHeldType(op.getType());
  SmallVector<Value> operands(held);
  if (Slots from = getSlots(getFragmentType(op.getArgs()[0]));
      from.size != type.getNumElements()) {
    SmallVector<int64_t> used;
    for (int64_t slot = from.first; slot < from.size; slot += from.step)
      used.push_back(slot);
    operands[0] = vector::ShuffleOp::create(b, held[0], held[0], used);
  }
  if (op->hasAttr(kBf16Attribute))
    for (Value &operand : operands)
      operand = swapHalfFormat(b, operand);
  Value result = createElementwise(b, op.getOpType(), type, operands);
  return result.getType() == type ? result : swapHalfFormat(b, result);
}

/// `held` has the fragments among the operands.
Value FragmentLowering::lower(ImplicitLocOpBuilder &b, Operation *op,
                              ValueRange held) {
  if (std::optional<FragmentAccess> access = FragmentAccess::get(op)) {
    if (held.empty())
      return load(b, *access);
    store(b, *access, held[0]);
    return {};
  }
  if (auto compute = dyn_cast<ComputeOp>(op))
    return multiply(b, compute, held[0], held[1], held[2]);
  if (auto elementwise = dyn_cast<gpu::SubgroupMmaElementwiseOp>(op))
    return lowerElementwise(b, elementwise, held);
  if (auto constant = dyn_cast<gpu::SubgroupMmaConstantMatrixOp>(op)) {
    VectorType type = getHeldType(constant.getType());
    return vector::BroadcastOp::create(
        b, type, castTo(b, type.getElementType(), constant.getValue()));
  }

  auto insert = dyn_cast<gpu::SubgroupMmaInsertThreadLocalOp>(op);
  Slots slots = getSlots(getFragmentType(op->getOperand(insert ? 1 : 0)));
  Value slot = b.createOrFold<arith::AddIOp>(
      b.createOrFold<arith::MulIOp>(
          op->getOperands().back(),
          arith::ConstantIndexOp::create(b, slots.step)),
      arith::ConstantIndexOp::create(b, slots.first));
  if (insert)
    return vector::InsertOp::create(b, insert.getValue(), held[0], slot);
  return vector::ExtractOp::create(b, held[0], slot);
}

int64_t nv::getScratchSize(Operation *kernel) {
  int64_t threads = countThreads(kernel);
  return llvm::divideCeilSigned(threads ? threads : kMaxBlockThreads,
                                kWarpSize) *
         kScratchBytes;
}

/// Gives a kernel one scratch buffer, as large as its block needs.
static void mergeScratch(gpu::GPUFuncOp kernel) {
  SmallVector<memref::AllocOp> buffers;
  kernel.walk([&](memref::AllocOp buffer) {
    if (buffer->hasAttr(kScratchAttribute) &&
        llvm::all_of(buffer->getUsers(), llvm::IsaPred<memref::ViewOp>))
      buffers.push_back(buffer);
  });
  if (buffers.empty())
    return;
  auto builder = OpBuilder::atBlockBegin(&kernel.front());
  auto merged = memref::AllocOp::create(
      builder, buffers[0].getLoc(),
      cast<MemRefType>(buffers[0].getType().clone(getScratchSize(kernel))),
      buffers[0].getAlignmentAttr());
  merged->setAttr(kScratchAttribute, builder.getUnitAttr());
  for (memref::AllocOp buffer : buffers) {
    buffer.getResult().replaceAllUsesWith(merged);
    buffer.erase();
  }
}

/// A constant fits any instruction, so each use gets one of its own.
static void splitConstants(ModuleOp module) {
  module.walk([](gpu::SubgroupMmaConstantMatrixOp constant) {
    OpBuilder builder(constant);
    while (constant.getRes().hasNUsesOrMore(2))
      constant->use_begin()->set(builder.clone(*constant)->getResult(0));
  });
}

LogicalResult FragmentLowering::run(ModuleOp module, StringRef chip) {
  module.walk(mergeScratch);
  splitConstants(module);
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isWmmaOp(op))
      ops.push_back(op);
  });
  if (ops.empty())
    return success();
  for (Operation *op : ops)
    if (failed(checkWmmaOp(op, chip)))
      return failure();
  if (failed(prepare(module, ops)))
    return failure();

  // The old ops stay to the end, as `prepare` may have noted their values.
  SmallVector<Value> results, casts;
  for (Operation *op : ops) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    size_t first = casts.size();
    for (Value operand : op->getOperands())
      if (auto type = dyn_cast<FragmentType>(operand.getType()))
        casts.push_back(castTo(b, getHeldType(type), operand));
    results.push_back(lower(b, op, ArrayRef(casts).drop_front(first)));
  }
  for (auto [op, result] : llvm::zip(ops, results)) {
    if (result)
      op->getResult(0).replaceAllUsesWith(result);
    op->erase();
  }
  for (Value cast : casts) {
    cast.replaceAllUsesWith(cast.getDefiningOp()->getOperand(0));
    cast.getDefiningOp()->erase();
  }
  // Loops, branches and calls carry whatever type they are given.
  AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](FragmentType type) -> Type { return getHeldType(type); });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  return success();
}
