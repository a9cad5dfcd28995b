// Short ways to emit LLVM-dialect code, shared by the conversions.

#ifndef MLIR_NVGPU_LIB_CONVERSION_EMITTER_H
#define MLIR_NVGPU_LIB_CONVERSION_EMITTER_H

#include "mlir-nvgpu/Analysis/Symbols.h"
#include "mlir-nvgpu/Dialect/NVGPU.h"
#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::nv {

/// A builder at the op that is being converted.
class Emitter {
public:
  Emitter(Operation *op, ConversionPatternRewriter &rewriter,
          const LLVMTypeConverter &converter)
      : op(op), loc(op->getLoc()), rewriter(rewriter), converter(converter) {}

  template <typename Op, typename... Args>
  Op create(Args &&...args) {
    return Op::create(rewriter, loc, std::forward<Args>(args)...);
  }

  Type intType(unsigned bits) { return rewriter.getIntegerType(bits); }
  Type pointerType(unsigned space = 0);
  Value constant(Type type, int64_t value);
  Value i32(int64_t value) { return constant(intType(32), value); }
  Value i64(int64_t value) { return constant(intType(64), value); }
  /// Truncates or zero-extends an integer.
  Value resize(Value value, unsigned bits);
  Value bitcast(Value value, Type type);
  Value add(Value value, int64_t addend);
  /// `count` bits of `value`, starting at bit `first`.
  Value field(Value value, int first, int count);
  /// The sum of `weights[i]` over the set bits `i` of `value`.
  Value weighBits(Value value, ArrayRef<int64_t> weights);

  /// The members of a struct or array.
  SmallVector<Value> unpack(Value aggregate);
  Value pack(Type aggregate, ValueRange members);
  /// The scalars of a converted vector of any rank, in row-major order.
  SmallVector<Value> unpackVector(Value vector);
  Value packVector(Type converted, ArrayRef<Value> scalars);

  /// The address of an element. Elements narrower than a byte are packed.
  Value address(MemRefType type, Value descriptor, ValueRange indices = {});
  Value toSpace(Value pointer, unsigned space);
  Value offsetBytes(Value pointer, Value bytes);

  /// The address of a new variable in shared memory.
  Value createSharedVariable(StringRef fallbackName, Type type,
                             uint64_t alignment = 0);
  /// A stack array that holds `values`, each in a slot of the first's type.
  Value spill(ValueRange values);
  /// Calls a runtime function, declaring it if need be.
  Value call(StringRef name, Type result, ValueRange arguments);

  /// Ends the conversion of `op`.
  LogicalResult replaceWith(ValueRange results = {});

  Operation *const op;
  const Location loc;
  ConversionPatternRewriter &rewriter;
  const LLVMTypeConverter &converter;
};

/// Adds a function as the conversion of the op that it takes.
template <typename Op>
void addLowering(const LLVMTypeConverter &converter,
                 RewritePatternSet &patterns,
                 LogicalResult (*lower)(Op, typename Op::Adaptor, Emitter &)) {
  using Lower = decltype(lower);
  struct Pattern : ConversionPattern {
    // The benefit puts these before upstream's patterns for the same op.
    Pattern(const LLVMTypeConverter &converter, Lower lower)
        : ConversionPattern(converter, Op::getOperationName(), /*benefit=*/10,
                            &converter.getContext()),
          lower(lower) {}

    LogicalResult
    matchAndRewrite(Operation *op, ArrayRef<Value> operands,
                    ConversionPatternRewriter &rewriter) const override {
      Emitter emitter(op, rewriter, *getTypeConverter<LLVMTypeConverter>());
      auto typed = cast<Op>(op);
      return lower(typed, typename Op::Adaptor(operands, typed), emitter);
    }

    Lower lower;
  };
  patterns.add<Pattern>(converter, lower);
}

template <typename... Lowerings>
void addLowerings(const LLVMTypeConverter &converter,
                  RewritePatternSet &patterns, Lowerings... lowerings) {
  (addLowering(converter, patterns, lowerings), ...);
}

} // namespace mlir::nv

#endif
