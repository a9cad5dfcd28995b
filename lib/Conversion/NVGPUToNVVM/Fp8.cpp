// The conversions between fp8 and wider floats that sm_89 has, which take two
// elements at a time. They give the same bits as Transforms/ExpandFloats.cpp.

#include "Families.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::nv;

/// Halfway from the largest e5m2 to the next power of two.
constexpr float kE5M2Overflow = 61440;

static Type pairOf(Type element) { return VectorType::get(2, element); }

Value nv::saturateToFp8(Emitter &emitter, Value low, Value high, Type target) {
  InlinePtx ptx(emitter);
  std::string packed = ptx.result(emitter.intType(16));
  std::string first = ptx.input(high);
  ptx.line("cvt.rn.satfinite.{0}x2.f32 {1}, {2}, {3};",
           getPtxName(*getScalar(target)), packed, first, ptx.input(low));
  return ptx.emit(/*pure=*/true).front();
}

/// The instruction stops at the largest e5m2, and infinity is the code after.
static Value restoreInfinities(Emitter &emitter, Value packed,
                               ArrayRef<Value> sources) {
  Value limit = emitter.create<LLVM::ConstantOp>(
      emitter.rewriter.getF32FloatAttr(kE5M2Overflow));
  // Upstream's conversion target takes LLVM::FAbsOp for illegal.
  StringAttr absolute = emitter.rewriter.getStringAttr("llvm.fabs");
  for (auto [place, source] : llvm::enumerate(sources)) {
    Value size =
        emitter
            .create<LLVM::CallIntrinsicOp>(source.getType(), absolute, source)
            .getResult(0);
    packed = emitter.create<LLVM::SelectOp>(
        emitter.create<LLVM::FCmpOp>(LLVM::FCmpPredicate::oge, size, limit),
        emitter.add(packed, 1 << 8 * place), packed);
  }
  return packed;
}

/// Replaces the op by what `convert` makes of each two elements of `source`.
/// It takes and gives vectors of two; a last element is paired with itself.
static LogicalResult convertPairs(Emitter &emitter, Value source,
                                  function_ref<Value(Value)> convert) {
  Type type = emitter.op->getResult(0).getType();
  bool isVector = isa<VectorType>(type);
  SmallVector<Value> sources =
      isVector ? emitter.unpackVector(source) : SmallVector<Value>{source};
  SmallVector<Value> results;
  for (size_t first = 0; first < sources.size(); first += 2) {
    Value pair[] = {sources[first],
                    sources[std::min(first + 1, sources.size() - 1)]};
    results.append(emitter.unpackVector(
        convert(emitter.packVector(pairOf(pair[0].getType()), pair))));
  }
  results.truncate(sources.size());
  return emitter.replaceWith(
      isVector
          ? emitter.packVector(emitter.converter.convertType(type), results)
          : results.front());
}

static Value extend(Emitter &emitter, Value pair, Type element) {
  return pair.getType() == pairOf(element)
             ? pair
             : emitter.create<LLVM::FPExtOp>(pairOf(element), pair);
}

static LogicalResult lowerTruncation(arith::TruncFOp op,
                                     arith::TruncFOp::Adaptor adaptor,
                                     Emitter &emitter) {
  Type target = getElementTypeOrSelf(op.getType());
  if (!isa<Float8E4M3FNType, Float8E5M2Type>(target) ||
      !isa<Float32Type, Float16Type, BFloat16Type>(
          getElementTypeOrSelf(op.getIn())))
    return failure();
  return convertPairs(emitter, adaptor.getIn(), [&](Value pair) {
    SmallVector<Value> singles = emitter.unpackVector(
        extend(emitter, pair, emitter.rewriter.getF32Type()));
    Value packed = saturateToFp8(emitter, singles[0], singles[1], target);
    if (isa<Float8E5M2Type>(target))
      packed = restoreInfinities(emitter, packed, singles);
    return emitter.bitcast(packed, pairOf(emitter.intType(8)));
  });
}

static LogicalResult lowerExtension(arith::ExtFOp op,
                                    arith::ExtFOp::Adaptor adaptor,
                                    Emitter &emitter) {
  Type target = getElementTypeOrSelf(op.getType());
  if (!isa<Float8E4M3FNType>(getElementTypeOrSelf(op.getIn())) ||
      !LLVM::isCompatibleFloatingPointType(target))
    return failure();
  return convertPairs(emitter, adaptor.getIn(), [&](Value pair) -> Value {
    InlinePtx ptx(emitter);
    std::string packed = ptx.result(emitter.intType(32));
    ptx.line("cvt.rn.f16x2.e4m3x2 {0}, {1};", packed,
             ptx.input(emitter.bitcast(pair, emitter.intType(16))));
    Value halves = emitter.bitcast(ptx.emit(/*pure=*/true).front(),
                                   pairOf(emitter.rewriter.getF16Type()));
    if (!target.isBF16())
      return extend(emitter, halves, target);
    return emitter.create<LLVM::FPTruncOp>(
        pairOf(target), extend(emitter, halves, emitter.rewriter.getF32Type()));
  });
}

void nv::addFp8Lowerings(const LLVMTypeConverter &converter,
                         RewritePatternSet &patterns) {
  addLowerings(converter, patterns, lowerTruncation, lowerExtension);
}
