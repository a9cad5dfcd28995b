// gpu.subgroup_mma ops to amdgpu.wmma, for RDNA3 in waves of 32. That has no
// matrix loads or stores, so each lane moves the elements that it holds:
//
//   A  row lane % 16, all of it
//   B  column lane % 16, all of it
//   C  column lane % 16, and in register v its row 2 * v + lane / 16
//
// A 16-bit accumulator takes one half of each register, chosen by `opselect`.

#include "Fragments.h"
#include "mlir-nvgpu/Analysis/Kernels.h"
#include "mlir-nvgpu/Conversion/Passes.h"
#include "mlir-nvgpu/Dialect/NVGPU.h"
#include "mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::nv {
#define GEN_PASS_DEF_CONVERTWMMATOAMDGPU
#include "mlir-nvgpu/Conversion/Passes.h.inc"
} // namespace mlir::nv

using namespace mlir;
using namespace mlir::nv;

constexpr int64_t kSide = 16;

namespace {
/// The elements of one lane: those at `first + i * step` of a flat memref.
struct LaneElements {
  LaneElements(ImplicitLocOpBuilder &b, const FragmentAccess &access);

  Value getIndex(ImplicitLocOpBuilder &b, int64_t i) const {
    return arith::ConstantIndexOp::create(b, i * step);
  }

  Value memref;
  int64_t count, step;
};

class AMDGPULowering : public FragmentLowering {
public:
  explicit AMDGPULowering(unsigned opselect) : opselect(opselect) {}

private:
  Slots getSlots(FragmentType type) const override {
    if (getRole(type) != MmaOperand::C)
      return {kSide};
    return type.getElementType().isF16() ? Slots{kSide, opselect, 2}
                                         : Slots{kSide / 2};
  }
  LogicalResult prepare(ModuleOp module, ArrayRef<Operation *> ops) override;
  Value load(ImplicitLocOpBuilder &b, const FragmentAccess &access) override;
  void store(ImplicitLocOpBuilder &b, const FragmentAccess &access,
             Value held) override;
  Value multiply(ImplicitLocOpBuilder &b, ComputeOp op, Value left, Value right,
                 Value addend) override;

  unsigned opselect;
};
} // namespace

/// A wave runs in step, so this only keeps the compiler from moving accesses.
static void createWaveBarrier(ImplicitLocOpBuilder &b) {
  LLVM::FenceOp::create(b, LLVM::AtomicOrdering::release, "wavefront");
  LLVM::CallIntrinsicOp::create(b, b.getStringAttr("llvm.amdgcn.wave.barrier"),
                                ValueRange());
  LLVM::FenceOp::create(b, LLVM::AtomicOrdering::acquire, "wavefront");
}

LaneElements::LaneElements(ImplicitLocOpBuilder &b,
                           const FragmentAccess &access) {
  MmaOperand role = getRole(access.type);
  Coords strides = Coords{access.lead, 1}.transposedIf(access.isTransposed);
  // The axis that the lanes are spread along; a lane's own run along the other.
  int spread = role != MmaOperand::A;
  count = role == MmaOperand::C ? kSide / 2 : kSide;
  step = kSide / count * strides[!spread];

  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(b, value);
  };
  auto parts = memref::ExtractStridedMetadataOp::create(b, access.memref);
  Value first = parts.getOffset();
  auto advance = [&](Value steps, Value stride) {
    first = arith::AddIOp::create(b, first,
                                  b.createOrFold<arith::MulIOp>(steps, stride));
  };
  for (auto [index, stride] : llvm::zip(access.indices, parts.getStrides()))
    advance(index, stride);
  Value lane = gpu::LaneIdOp::create(b, b.getIndexAttr(kWarpSize)),
        side = constant(kSide);
  advance(arith::RemUIOp::create(b, lane, side), constant(strides[spread]));
  if (role == MmaOperand::C)
    advance(arith::DivUIOp::create(b, lane, side), constant(strides.row()));

  int64_t size = (count - 1) * step + 1;
  MemRefType source = access.memref.getType();
  auto flat = MemRefType::get(
      size, source.getElementType(),
      StridedLayoutAttr::get(b.getContext(), ShapedType::kDynamic, 1),
      source.getMemorySpace());
  memref = memref::ReinterpretCastOp::create(
      b, flat, parts.getBaseBuffer(), OpFoldResult(first),
      ArrayRef<OpFoldResult>(b.getIndexAttr(size)),
      ArrayRef<OpFoldResult>(b.getIndexAttr(1)));
}

LogicalResult AMDGPULowering::prepare(ModuleOp, ArrayRef<Operation *> ops) {
  for (Operation *op : ops) {
    if (int64_t threads = countThreads(getEnclosingKernel(op));
        threads % kWarpSize && isWmmaCollective(op))
      return op->emitOpError() << "is run by whole waves of 32 threads, but "
                               << "the block has " << threads;
    if (auto product = dyn_cast<ComputeOp>(op);
        product && (product.getATransposeAttr() || product.getBTransposeAttr()))
      return op->emitOpError()
             << "has " << (product.getATransposeAttr() ? 'a' : 'b')
             << "_transpose, but RDNA3's WMMA takes each operand in one "
                "layout; "
                "drop it, as transpose on the operand's load does the work";
    if (auto access = FragmentAccess::get(op);
        access && isa<VectorType>(access->memref.getType().getElementType()))
      return op->emitOpError()
             << "needs a memref of scalars on RDNA3, where each lane moves its "
                "own elements, but has "
             << access->memref.getType();
  }
  return success();
}

Value AMDGPULowering::load(ImplicitLocOpBuilder &b,
                           const FragmentAccess &access) {
  LaneElements lane(b, access);
  VectorType type = getHeldType(access.type);
  if (lane.step == 1)
    return vector::LoadOp::create(b, type, lane.memref, lane.getIndex(b, 0));
  // The unused halves get copies, so that arithmetic on them is as harmless.
  SmallVector<Value> elements;
  for (int64_t i = 0; i < lane.count; ++i)
    elements.append(
        getSlots(access.type).step,
        memref::LoadOp::create(b, lane.memref, lane.getIndex(b, i)));
  return vector::FromElementsOp::create(b, type, elements);
}

void AMDGPULowering::store(ImplicitLocOpBuilder &b,
                           const FragmentAccess &access, Value held) {
  LaneElements lane(b, access);
  Slots slots = getSlots(access.type);
  // Other lanes may read these elements, before or after.
  createWaveBarrier(b);
  for (int64_t i = 0; i < lane.count; ++i) {
    Value element =
        vector::ExtractOp::create(b, held, slots.first + i * slots.step);
    memref::StoreOp::create(b, element, lane.memref, lane.getIndex(b, i));
  }
  createWaveBarrier(b);
}

Value AMDGPULowering::multiply(ImplicitLocOpBuilder &b, ComputeOp op,
                               Value left, Value right, Value addend) {
  auto getElement = [](Value fragment) {
    return getFragmentType(fragment).getElementType();
  };
  bool isBf16 = op->hasAttr(kBf16Attribute) && getElement(op.getOpA()).isF16(),
       isHalf = getElement(op.getOpC()).isF16();
  if (isBf16) {
    left = swapHalfFormat(b, left);
    right = swapHalfFormat(b, right);
    addend = isHalf ? swapHalfFormat(b, addend) : addend;
  }
  Value sum = amdgpu::WMMAOp::create(
      b, kSide, kSide, kSide, left, right, addend, isHalf ? opselect : 0,
      getElement(op.getOpA()).isUnsignedInteger(),
      getElement(op.getOpB()).isUnsignedInteger());
  return isBf16 && isHalf ? swapHalfFormat(b, sum) : sum;
}

namespace {
struct ConvertWmmaToAMDGPU
    : nv::impl::ConvertWmmaToAMDGPUBase<ConvertWmmaToAMDGPU> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(checkOptions(getOperation().getLoc())) ||
        failed(AMDGPULowering(opselect).run(getOperation(), chipset)))
      return signalPassFailure();
    getOperation().walk([](WarpBarrierOp barrier) {
      ImplicitLocOpBuilder b(barrier.getLoc(), barrier);
      createWaveBarrier(b);
      barrier.erase();
    });
  }

  LogicalResult checkOptions(Location loc) {
    if (waveSize != unsigned(kWarpSize))
      return emitError(loc)
             << "the wave size is " << unsigned(waveSize)
             << ", but this lowering spreads a matrix over 32 lanes; use "
                "wave-size=32, and compile without +wavefrontsize64";
    if (opselect > 1)
      return emitError(loc) << "opselect is " << unsigned(opselect)
                            << ", but must be 0 (the low half of each "
                               "register) or 1 (the high half)";
    return checkRdna3(loc, chipset);
  }
};
} // namespace
