#include "mlir-nvgpu/Transforms/Span.h"

#include "mlir-nvgpu/Dialect/Types.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/DataLayoutInterfaces.h"

using namespace mlir;
using namespace mlir::nv;
using arith::CmpIPredicate;

int64_t nv::getElementBytes(Value memref) {
  Type element = cast<BaseMemRefType>(memref.getType()).getElementType();
  // LLVM pads such a type as i24 to its alignment.
  return llvm::PowerOf2Ceil(
      DataLayout().getTypeSize(element).getKnownMinValue());
}

bool Span::canMeasure(Value memref) {
  auto type = dyn_cast<MemRefType>(memref.getType());
  if (!type || !type.isStrided())
    return false;
  Type element = type.getElementType();
  return element.isIntOrIndexOrFloat() || isa<ComplexType>(element) ||
         getStorageBits(element);
}

Span::Span(ImplicitLocOpBuilder &builder, Value memref) {
  auto get = [&](OpFoldResult value) {
    return getValueOrCreateConstantIndexOp(builder, builder.getLoc(), value);
  };
  auto index = [&](int64_t value) { return get(builder.getIndexAttr(value)); };
  auto add = [&](Value a, Value b) {
    return builder.createOrFold<arith::AddIOp>(a, b);
  };
  auto times = [&](Value a, Value b) {
    return builder.createOrFold<arith::MulIOp>(a, b);
  };
  auto type = cast<MemRefType>(memref.getType());
  Value bytes = index(getElementBytes(memref));
  auto parts = memref::ExtractStridedMetadataOp::create(builder, memref);
  Value pointer =
      memref::ExtractAlignedPointerAsIndexOp::create(builder, memref);
  Value zero = index(0);
  first = add(pointer, times(get(parts.getConstifiedMixedOffset()), bytes));
  placement = {first};
  end = add(first, bytes);
  // Half bytes count as whole ones, which must only make the span longer.
  if (getStorageBits(type.getElementType()) == 4)
    first = pointer;
  Value count = index(1);
  for (auto [size, stride] : llvm::zip(parts.getConstifiedMixedSizes(),
                                       parts.getConstifiedMixedStrides())) {
    count = times(count, get(size));
    placement.push_back(times(get(stride), bytes));
    Value reach = times(add(get(size), index(-1)), placement.back());
    if (!type.getLayout().isIdentity()) {
      first = add(first, builder.createOrFold<arith::MinSIOp>(reach, zero));
      reach = builder.createOrFold<arith::MaxSIOp>(reach, zero);
    }
    end = add(end, reach);
  }
  isEmpty = builder.createOrFold<arith::CmpIOp>(CmpIPredicate::eq, count, zero);
}
