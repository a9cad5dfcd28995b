// ldmatrix, stmatrix and the small asynchronous copies.

#include "Families.h"
#include "mlir-nvgpu/Transforms/RecordedTarget.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::nv;

static NVVM::MMALayout getMatrixOrder(bool transpose) {
  return transpose ? NVVM::MMALayout::col : NVVM::MMALayout::row;
}

static NVVM::LdStMatrixShapeAttr getMatrixShape(Emitter &emitter) {
  return NVVM::LdStMatrixShapeAttr::get(emitter.op->getContext(), 8, 8);
}

void nv::storeMatrices(Emitter &emitter, Value address, ValueRange registers,
                       bool transpose) {
  auto words = llvm::map_to_vector(registers, [&](Value packed) {
    return emitter.bitcast(packed, emitter.intType(32));
  });
  emitter.create<NVVM::StMatrixOp>(address, words, getMatrixOrder(transpose),
                                   getMatrixShape(emitter),
                                   NVVM::LdStMatrixEltType::B16);
}

static SmallVector<Value> loadMatrices(Emitter &emitter, Value address,
                                       unsigned tiles, bool transpose) {
  Type type = emitter.intType(32);
  if (tiles > 1)
    type = LLVM::LLVMStructType::getLiteral(type.getContext(),
                                            SmallVector<Type>(tiles, type));
  Value loaded = emitter.create<NVVM::LdMatrixOp>(
      type, address, tiles, getMatrixOrder(transpose), getMatrixShape(emitter),
      NVVM::LdStMatrixEltType::B16);
  return tiles > 1 ? emitter.unpack(loaded) : SmallVector<Value>{loaded};
}

/// The same without the instruction: each lane takes the address of a row from
/// the lane that has it, and loads its own part.
static SmallVector<Value> loadMatricesByLane(Emitter &emitter, Value address,
                                             unsigned tiles, bool transpose) {
  Type word = emitter.intType(32);
  Value lane = emitter.create<NVVM::LaneIdOp>(word);
  Value ownRow = emitter.create<LLVM::PtrToIntOp>(word, address);
  // Lane 4g + t gets word t of row g, or halves g of rows 2t and 2t + 1.
  Value row =
      transpose ? emitter.weighBits(lane, {2, 4}) : emitter.field(lane, 2, 3);
  Value byte = transpose ? emitter.weighBits(lane, {0, 0, 2, 4, 8})
                         : emitter.weighBits(lane, {4, 8});
  auto load = [&](int64_t firstRow, unsigned bits) {
    Value start = emitter.create<NVVM::ShflOp>(
        word, emitter.i32(-1), ownRow, emitter.add(row, firstRow),
        emitter.i32(kWarpSize - 1), NVVM::ShflKind::idx, UnitAttr());
    Value pointer = emitter.offsetBytes(
        emitter.create<LLVM::IntToPtrOp>(address.getType(), start), byte);
    return emitter.resize(
        emitter.create<LLVM::LoadOp>(emitter.intType(bits), pointer), 32);
  };
  return llvm::map_to_vector(llvm::seq(tiles), [&](unsigned tile) -> Value {
    if (!transpose)
      return load(8 * tile, 32);
    Value low = load(8 * tile, 16), high = load(8 * tile + 1, 16);
    high = emitter.create<LLVM::ShlOp>(high, emitter.i32(16));
    return emitter.create<LLVM::OrOp>(low, high);
  });
}

static LogicalResult lowerLdMatrix(LdMatrixOp op, LdMatrixOp::Adaptor adaptor,
                                   Emitter &emitter) {
  NVVM::NVVMTargetAttr target = findRecordedTarget(op);
  auto load = target && !findTarget(target.getChip())->has(Feature::LdMatrix)
                  ? loadMatricesByLane
                  : loadMatrices;
  Value address = emitter.address(op.getSrcMemref().getType(),
                                  adaptor.getSrcMemref(), adaptor.getIndices());
  return emitter.replaceWith(joinFragment(
      emitter, op.getType(),
      load(emitter, address, op.getNumTiles(), op.getTranspose())));
}

static LogicalResult lowerStMatrix(StMatrixOp op, StMatrixOp::Adaptor adaptor,
                                   Emitter &emitter) {
  Value address = emitter.address(op.getDstMemref().getType(),
                                  adaptor.getDstMemref(), adaptor.getIndices());
  storeMatrices(emitter, address, splitFragment(emitter, adaptor.getValue()),
                op.getTranspose());
  return emitter.replaceWith();
}

/// The condition of a count that is `all` or zero, or null.
static Value getAllOrNothing(Value count, int64_t all) {
  auto choice = count ? count.getDefiningOp<LLVM::SelectOp>() : nullptr;
  APInt chosen;
  return choice && matchPattern(choice.getFalseValue(), m_Zero()) &&
                 matchPattern(choice.getTrueValue(), m_ConstantInt(&chosen)) &&
                 chosen == all
             ? choice.getCondition()
             : Value();
}

static LogicalResult lowerAsyncCopy(DeviceAsyncCopyOp op,
                                    DeviceAsyncCopyOp::Adaptor adaptor,
                                    Emitter &emitter) {
  Value destination = emitter.address(op.getDst().getType(), adaptor.getDst(),
                                      adaptor.getDstIndices());
  Value source = emitter.address(op.getSrc().getType(), adaptor.getSrc(),
                                 adaptor.getSrcIndices());
  Type element = op.getSrc().getType().getElementType();
  int64_t elements = op.getDstElements().getZExtValue(),
          bytes = elements * getStorageBits(element) / 8;
  source = emitter.toSpace(source, kGlobalSpace);
  // ptxas spends three more instructions on a size than on this flag.
  if (Value reads = getAllOrNothing(adaptor.getSrcElements(), elements)) {
    InlinePtx ptx(emitter);
    std::string to = ptx.input(destination), from = ptx.input(source);
    ptx.line("cp.async.{0}.shared.global [{1}], [{2}], {3}, {4};",
             op.getBypassL1() ? "cg" : "ca", to, from, bytes,
             ptx.input(emitter.create<LLVM::XOrOp>(
                 reads, emitter.constant(reads.getType(), 1))));
    ptx.emit();
    return emitter.replaceWith(emitter.i32(0));
  }
  Value sourceBytes;
  if (op.getSrcElements())
    sourceBytes = countBytes(emitter, adaptor.getSrcElements(), element);
  emitter.create<NVVM::CpAsyncOp>(destination, source, bytes,
                                  op.getBypassL1()
                                      ? NVVM::LoadCacheModifierKind::CG
                                      : NVVM::LoadCacheModifierKind::CA,
                                  sourceBytes);
  return emitter.replaceWith(emitter.i32(0));
}

Value nv::countBytes(Emitter &emitter, Value elements, Type element) {
  int64_t bits = getStorageBits(element);
  Value count = emitter.resize(elements, 32);
  if (bits < 8)
    return emitter.create<LLVM::LShrOp>(count, emitter.i32(1));
  return emitter.create<LLVM::MulOp>(count, emitter.i32(bits / 8));
}

static LogicalResult lowerCreateGroup(DeviceAsyncCreateGroupOp,
                                      DeviceAsyncCreateGroupOp::Adaptor,
                                      Emitter &emitter) {
  emitter.create<NVVM::CpAsyncCommitGroupOp>();
  return emitter.replaceWith(emitter.i32(0));
}

static LogicalResult lowerWait(DeviceAsyncWaitOp op, DeviceAsyncWaitOp::Adaptor,
                               Emitter &emitter) {
  // The hardware waits only for groups, so a bare copy needs one.
  if (op.getAsyncDependencies().getDefiningOp<DeviceAsyncCopyOp>() &&
      !op.getNumGroups().value_or(0))
    emitter.create<NVVM::CpAsyncCommitGroupOp>();
  emitter.create<NVVM::CpAsyncWaitGroupOp>(op.getNumGroups().value_or(0));
  return emitter.replaceWith();
}

void nv::addCopyLowerings(const LLVMTypeConverter &converter,
                          RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerLdMatrix, lowerStMatrix,
               lowerAsyncCopy, lowerCreateGroup, lowerWait);
}
