// Tensor cores read f32 as tf32, with 11 bits. For tf32x3, each operand is
// split as x = big + small, where big is x rounded to tf32, and
//
//   a * b = small(a) * big(b) + big(a) * small(b) + big(a) * big(b)
//
// to about 22 bits. The three products start from zero and are then added to
// the accumulator in f32, as the tensor core's own sum truncates.

#include "mlir-nvgpu/Dialect/NVGPU.h"
#include "mlir-nvgpu/Passes.h"
#include "mlir-nvgpu/Transforms/Tf32.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::nv {
#define GEN_PASS_DEF_CHOOSEF32PRECISION
#include "mlir-nvgpu/Passes.h.inc"
} // namespace mlir::nv

using namespace mlir;
using namespace mlir::nv;

static Value splat(ImplicitLocOpBuilder &builder, Type shaped,
                   Attribute element) {
  return arith::ConstantOp::create(
      builder, DenseElementsAttr::get(cast<ShapedType>(shaped), element));
}

static Value isBelow(ImplicitLocOpBuilder &builder, Value x, float bound) {
  return arith::CmpFOp::create(
      builder, arith::CmpFPredicate::OLT, math::AbsFOp::create(builder, x),
      splat(builder, x.getType(), builder.getF32FloatAttr(bound)));
}

Tf32Parts nv::splitForTf32(ImplicitLocOpBuilder &builder, Value x) {
  constexpr int32_t kLastPlace = 1 << 13;
  auto words = cast<ShapedType>(x.getType())
                   .cloneWith(std::nullopt, builder.getI32Type());
  auto constant = [&](int32_t value) {
    return splat(builder, words, builder.getI32IntegerAttr(value));
  };
  Value bits = arith::BitcastOp::create(builder, words, x);
  // A NaN must not lose all of its payload.
  bits = arith::SelectOp::create(
      builder, arith::CmpFOp::create(builder, arith::CmpFPredicate::UNO, x, x),
      constant(INT32_MAX), bits);
  // The largest values are cut instead, so that none rounds up to infinity.
  Value half = arith::SelectOp::create(builder, isBelow(builder, x, 0x1p127f),
                                       constant(kLastPlace / 2), constant(0));
  Value big = arith::BitcastOp::create(
      builder, x.getType(),
      arith::AndIOp::create(builder, arith::AddIOp::create(builder, bits, half),
                            constant(-kLastPlace)));
  return {big, arith::SubFOp::create(builder, x, big)};
}

Value nv::multiplyInThree(ImplicitLocOpBuilder &builder, Tf32Parts a,
                          Tf32Parts b, Value c,
                          function_ref<Value(Value, Value, Value)> multiply) {
  Value zero = splat(builder, c.getType(), builder.getF32FloatAttr(0));
  Value correction = multiply(a.big, b.small, multiply(a.small, b.big, zero));
  // An infinite operand makes the correction NaN, though the product is not.
  correction = arith::SelectOp::create(
      builder, isBelow(builder, correction, INFINITY), correction, zero);
  return arith::AddFOp::create(builder, c, multiply(a.big, b.big, correction));
}

static void splitInThree(Operation *mma) {
  ImplicitLocOpBuilder builder(mma->getLoc(), mma);
  auto multiply = [&](Value a, Value b, Value c) -> Value {
    Operation *product = builder.clone(*mma);
    product->setOperands(0, 3, {a, b, c});
    return product->getResult(0);
  };
  Tf32Parts a = splitForTf32(builder, mma->getOperand(0));
  Tf32Parts b = splitForTf32(builder, mma->getOperand(1));
  mma->getResult(0).replaceAllUsesWith(
      multiplyInThree(builder, a, b, mma->getOperand(2), multiply));
  mma->erase();
}

namespace {
struct ChooseF32Precision
    : nv::impl::ChooseF32PrecisionBase<ChooseF32Precision> {
  using Base::Base;

  template <typename Op>
  void choose() {
    getOperation()->walk([&](Op mma) {
      if (mma.getTf32Enabled() ||
          !getElementTypeOrSelf(mma.getMatrixA()).isF32())
        return;
      mma.setTf32Enabled(true);
      if (precision == "tf32x3")
        splitInThree(mma);
    });
  }

  void runOnOperation() override {
    if (precision != "tf32x3" && precision != "tf32") {
      emitError(getOperation()->getLoc()) << "the precision is '" << precision
                                          << "', but must be tf32x3 or tf32";
      return signalPassFailure();
    }
    choose<MmaSyncOp>();
    choose<MmaSparseSyncOp>();
  }
};
} // namespace
