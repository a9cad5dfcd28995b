// gpu.subgroup_mma ops to NVVM's wmma ops, or for bf16, which those lack, to
// the intrinsics behind them. A fragment's type does not tell which instruction
// it is for (a 16x16 accumulator may be of K = 16 or of K = 8), so that comes
// from the product that uses it, and the product's layouts from its loads.

#include "Flows.h"
#include "mlir-nvgpu/Conversion/Passes.h"
#include "mlir-nvgpu/Transforms/Tf32.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::nv {
#define GEN_PASS_DEF_CONVERTWMMATONVVM
#include "mlir-nvgpu/Conversion/Passes.h.inc"
} // namespace mlir::nv

using namespace mlir;
using namespace mlir::nv;

namespace {
/// A fragment as one instruction takes it.
struct Fragment {
  Type getRegisterType(Builder &b) const {
    if (scalar == Scalar::F16)
      return VectorType::get(2, b.getF16Type());
    bool isFloat = scalar == Scalar::F32 || scalar == Scalar::F64;
    return isFloat ? type.getElementType() : b.getI32Type();
  }
  int64_t getNumRegisters() const {
    if (scalar == Scalar::F16 && getRole(type) != MmaOperand::C)
      return 8;
    return getShape(type).getNumElements() / kWarpSize / getPacking(scalar);
  }
  /// Of the intrinsic's result.
  Type getResultType(Builder &b) const {
    SmallVector<Type> registers(getNumRegisters(), getRegisterType(b));
    if (registers.size() == 1)
      return registers[0];
    return LLVM::LLVMStructType::getLiteral(b.getContext(), registers);
  }
  NVVM::MMATypes getNVVMType() const {
    return *NVVM::symbolizeMMATypes(getPtxName(scalar));
  }
  std::string getIntrinsicPrefix() const {
    return llvm::formatv("llvm.nvvm.wmma.m{0}n{1}k{2}", row->m, row->n, row->k);
  }

  FragmentType type;
  const WmmaInstruction *row;
  Scalar scalar;
};

class NVVMLowering : public FragmentLowering {
public:
  NVVMLowering(MLIRContext *context, StringRef chip)
      : chip(chip), converter(context) {
    configureGpuToNVVMTypeConverter(converter);
  }

private:
  Slots getSlots(FragmentType type) const override {
    bool isHalfInput =
        type.getElementType().isF16() && getRole(type) != MmaOperand::C;
    return {isHalfInput ? 16 : getShape(type).getNumElements() / kWarpSize};
  }
  LogicalResult prepare(ModuleOp module, ArrayRef<Operation *> ops) override;
  Value load(ImplicitLocOpBuilder &b, const FragmentAccess &access) override;
  void store(ImplicitLocOpBuilder &b, const FragmentAccess &access,
             Value held) override;
  Value multiply(ImplicitLocOpBuilder &b, ComputeOp op, Value left, Value right,
                 Value addend) override;

  Fragment describe(Value fragment);
  NVVM::MMALayout getInputLayout(Value fragment, bool isSaidTransposed);
  Value getAddress(ImplicitLocOpBuilder &b, const FragmentAccess &access);
  Value join(ImplicitLocOpBuilder &b, const Fragment &fragment, Value result);
  Value multiplyOnce(ImplicitLocOpBuilder &b, ComputeOp op,
                     std::array<Value, 3> held);

  StringRef chip;
  LLVMTypeConverter converter;
  std::optional<FragmentFlows> flows;
  /// A product and a load of each group, by its leader.
  DenseMap<Value, ComputeOp> products;
  DenseMap<Value, gpu::SubgroupMmaLoadMatrixOp> loads;
};
} // namespace

LogicalResult NVVMLowering::prepare(ModuleOp module,
                                    ArrayRef<Operation *> ops) {
  flows.emplace(module);
  for (Operation *op : ops) {
    if (auto load = dyn_cast<gpu::SubgroupMmaLoadMatrixOp>(op);
        load && getRole(getFragmentType(load)) != MmaOperand::C) {
      auto other = loads.insert({flows->getLeader(load), load}).first->second;
      if (other.getTransposeAttr() == load.getTransposeAttr())
        continue;
      InFlightDiagnostic error = op->emitOpError();
      error << "and another load give the same operand, one of them with "
               "transpose, but a product names one layout; give each its own "
               "gpu.subgroup_mma_compute";
      error.attachNote(other.getLoc()) << "the other load";
      return error;
    }
    auto product = dyn_cast<ComputeOp>(op);
    if (!product)
      continue;
    for (Value fragment : op->getOperands()) {
      ComputeOp other =
          products.insert({flows->getLeader(fragment), product}).first->second;
      const WmmaInstruction *mine = findInstruction(chip, product),
                            *theirs = findInstruction(chip, other);
      if (fragment == product.getOpC() ? mine->k == theirs->k : mine == theirs)
        continue;
      InFlightDiagnostic error = op->emitOpError();
      error << "shares its \"" << getFragmentType(fragment).getOperand()
            << "\" fragment with another kind of product, whose registers may "
               "differ; store the matrix and load it again between them";
      error.attachNote(other.getLoc()) << "the other product";
      return error;
    }
  }
  for (Operation *op : ops)
    if (auto extension = dyn_cast<gpu::SubgroupMmaElementwiseOp>(op);
        extension && extension.getOpType() == gpu::MMAElementwiseOp::EXTF &&
        describe(extension).row->takes(MmaOperand::A, Scalar::TF32))
      return op->emitOpError(
          "extf gives the accumulator of a product of f32, whose registers may "
          "differ; store the matrix and load it again between them");
  return success();
}

Fragment NVVMLowering::describe(Value fragment) {
  FragmentType type = getFragmentType(fragment);
  ComputeOp product = products.lookup(flows->getLeader(fragment));
  bool isBf16 = product && product->hasAttr(kBf16Attribute) &&
                getRole(type) != MmaOperand::C;
  return {type,
          product ? findInstruction(chip, product)
                  : findInstruction(chip, type),
          getFragmentScalar(type, isBf16)};
}

static NVVM::MMALayout getLayout(bool isTransposed) {
  return isTransposed ? NVVM::MMALayout::col : NVVM::MMALayout::row;
}

NVVM::MMALayout NVVMLowering::getInputLayout(Value fragment,
                                             bool isSaidTransposed) {
  auto load = loads.lookup(flows->getLeader(fragment));
  return getLayout(load ? bool(load.getTransposeAttr()) : isSaidTransposed);
}

static Value createI32(ImplicitLocOpBuilder &b, int64_t value) {
  return arith::ConstantIntOp::create(b, value, 32);
}

/// The type that cuts a held vector into registers.
static VectorType getWordsType(VectorType held) {
  int64_t bits = held.getElementTypeBitWidth();
  if (bits >= 32)
    return held;
  return VectorType::get(held.getNumElements() * bits / 32,
                         IntegerType::get(held.getContext(), 32));
}

static Value bitcast(ImplicitLocOpBuilder &b, Type type, Value value) {
  return value.getType() == type ? value
                                 : LLVM::BitcastOp::create(b, type, value);
}

static void split(ImplicitLocOpBuilder &b, const Fragment &fragment, Value held,
                  SmallVectorImpl<Value> &registers) {
  Value words =
      bitcast(b, getWordsType(cast<VectorType>(held.getType())), held);
  for (int64_t i = 0; i < fragment.getNumRegisters(); ++i)
    registers.push_back(bitcast(b, fragment.getRegisterType(b),
                                vector::ExtractOp::create(b, words, i)));
}

Value NVVMLowering::join(ImplicitLocOpBuilder &b, const Fragment &fragment,
                         Value result) {
  VectorType held = getHeldType(fragment.type), type = getWordsType(held);
  SmallVector<Value> words;
  for (int64_t i = 0; i < type.getNumElements(); ++i) {
    // bf16 takes fewer registers than the f16 that its type names.
    Value word = isa<LLVM::LLVMStructType>(result.getType())
                     ? LLVM::ExtractValueOp::create(
                           b, result, i % fragment.getNumRegisters())
                     : result;
    words.push_back(bitcast(b, type.getElementType(), word));
  }
  return bitcast(b, held, vector::FromElementsOp::create(b, type, words));
}

Value NVVMLowering::getAddress(ImplicitLocOpBuilder &b,
                               const FragmentAccess &access) {
  auto convert = [&](Value value) -> Value {
    return UnrealizedConversionCastOp::create(
               b, converter.convertType(value.getType()), value)
        .getResult(0);
  };
  return LLVM::getStridedElementPtr(
      b, b.getLoc(), converter, access.memref.getType(), convert(access.memref),
      llvm::map_to_vector(access.indices, convert));
}

Value NVVMLowering::load(ImplicitLocOpBuilder &b,
                         const FragmentAccess &access) {
  Fragment f = describe(access.fragment);
  Value address = getAddress(b, access), lead = createI32(b, access.lead);
  NVVM::MMALayout layout = getLayout(access.isTransposed);
  auto role = NVVM::MMAFrag(getRole(f.type));
  // NVVM's op gives a lone integer register in a struct, and its intrinsic not.
  if (f.scalar != Scalar::BF16 &&
      !(isInteger(f.scalar) && f.getNumRegisters() == 1))
    return join(b, f,
                NVVM::WMMALoadOp::create(b, f.getResultType(b), address, lead,
                                         f.row->m, f.row->n, f.row->k, layout,
                                         f.getNVVMType(), role));
  StringAttr name = b.getStringAttr(
      f.getIntrinsicPrefix() + ".load." + stringifyEnum(role) + "." +
      stringifyEnum(layout) + ".stride." + getPtxName(f.scalar));
  return join(b, f,
              LLVM::CallIntrinsicOp::create(b, f.getResultType(b), name,
                                            ValueRange{address, lead})
                  .getResult(0));
}

void NVVMLowering::store(ImplicitLocOpBuilder &b, const FragmentAccess &access,
                         Value held) {
  Fragment f = describe(access.fragment);
  SmallVector<Value> registers;
  split(b, f, held, registers);
  Value address = getAddress(b, access);
  NVVM::WMMAStoreOp::create(b, address, f.row->m, f.row->n, f.row->k,
                            getLayout(access.isTransposed), f.getNVVMType(),
                            registers, createI32(b, access.lead));
}

Value NVVMLowering::multiplyOnce(ImplicitLocOpBuilder &b, ComputeOp op,
                                 std::array<Value, 3> held) {
  SmallVector<Value> registers;
  for (auto [fragment, vector] : llvm::zip(op->getOperands(), held))
    split(b, describe(fragment), vector, registers);
  Fragment a = describe(op.getOpA()), c = describe(op.getOpC());
  NVVM::MMALayout layoutA =
                      getInputLayout(op.getOpA(), bool(op.getATransposeAttr())),
                  layoutB =
                      getInputLayout(op.getOpB(), bool(op.getBTransposeAttr()));
  if (a.scalar == Scalar::BF16) {
    StringAttr name = b.getStringAttr(a.getIntrinsicPrefix() + ".mma." +
                                      stringifyEnum(layoutA) + "." +
                                      stringifyEnum(layoutB) + ".bf16");
    return join(
        b, c,
        LLVM::CallIntrinsicOp::create(b, c.getResultType(b), name, registers)
            .getResult(0));
  }
  bool isMixed = a.scalar != describe(op.getOpB()).scalar;
  return join(b, c,
              NVVM::WMMAMmaOp::create(
                  b, c.getResultType(b), a.row->m, a.row->n, a.row->k, layoutA,
                  layoutB, isMixed ? NVVM::MMATypes::s8 : a.getNVVMType(),
                  c.getNVVMType(), registers));
}

Value NVVMLowering::multiply(ImplicitLocOpBuilder &b, ComputeOp op, Value left,
                             Value right, Value addend) {
  auto once = [&](Value x, Value y, Value z) {
    return multiplyOnce(b, op, {x, y, z});
  };
  Scalar a = describe(op.getOpA()).scalar;
  if (a == Scalar::TF32 && !op->hasAttr(kTf32Attribute)) {
    Tf32Parts x = splitForTf32(b, left), y = splitForTf32(b, right);
    return multiplyInThree(b, x, y, addend, once);
  }
  if (a == describe(op.getOpB()).scalar)
    return once(left, right, addend);

  // The inputs of wmma share one sign. With u' = u - 128, which is signed,
  // u * s = u' * s - (-128) * s.
  Value &u = a == Scalar::U8 ? left : right;
  Value lowest = arith::ConstantOp::create(
      b, DenseElementsAttr::get(cast<VectorType>(u.getType()),
                                APInt::getSignMask(8)));
  u = arith::XOrIOp::create(b, u, lowest);
  Value sum = once(left, right, addend);
  u = lowest;
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(addend.getType()));
  return arith::SubIOp::create(b, sum, once(left, right, zero));
}

namespace {
struct ConvertWmmaToNVVM : nv::impl::ConvertWmmaToNVVMBase<ConvertWmmaToNVVM> {
  using Base::Base;

  void runOnOperation() override {
    if (!findTarget(arch)) {
      emitError(getOperation().getLoc())
          << "'" << arch << "' is not one of NVIDIA's chips; for AMD's, use "
          << "convert-gpu-wmma-to-amdgpu";
      return signalPassFailure();
    }
    if (failed(NVVMLowering(&getContext(), arch).run(getOperation(), arch)))
      signalPassFailure();
  }
};
} // namespace
