// The shared memory of a kernel's tiles, and each thread's addresses in it.

#include "TeamBuilder.h"
#include "mlir-nvgpu/Transforms/Arena.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::nv;

static MemRefType getSharedRow(Type element,
                               int64_t size = ShapedType::kDynamic) {
  return MemRefType::get(
      size, element, AffineMap(),
      gpu::AddressSpaceAttr::get(element.getContext(),
                                 gpu::AddressSpace::Workgroup));
}

void Arena::open() {
  OpBuilder builder(kernel->getRegion(0));
  placeholder = UnrealizedConversionCastOp::create(
      builder, kernel->getLoc(), getSharedRow(builder.getI8Type()),
      ValueRange());
}

int64_t Arena::allocate(int64_t bytes) {
  size = llvm::alignTo(size, kMaxSwizzlePeriod) + bytes;
  return size - bytes;
}

void Arena::finish() {
  ImplicitLocOpBuilder builder(kernel->getLoc(), placeholder);
  if (size)
    getBytes().replaceAllUsesWith(builder.createOrFold<memref::CastOp>(
        getBytes().getType(),
        createArena(builder, kernel, std::min<int64_t>(size, INT32_MAX),
                    kMaxSwizzlePeriod)));
  placeholder->erase();
}

Value TeamBuilder::view(Value memory, Value start, int64_t bytes,
                        Type element) {
  return create<memref::ViewOp>(
      getSharedRow(element, bytes * 8 / getStorageBits(element)), memory,
      toIndex(start), ValueRange());
}

LinearAddress::LinearAddress(TeamBuilder &builder, Value start, int64_t bytes,
                             int64_t period, Type element)
    : builder(builder), part(builder.view(builder.arena.getBytes(), start,
                                          bytes, builder.getI8Type())),
      element(element), bytes(bytes), period(period), high(builder.i32(0)),
      low(high) {}

void LinearAddress::add(Value bits, ArrayRef<int64_t> offsets) {
  SmallVector<int64_t> within, beyond;
  for (int64_t offset : offsets) {
    within.push_back(offset % period);
    beyond.push_back(offset - within.back());
    lowBits |= within.back();
  }
  low = builder.apply<arith::XOrIOp>(builder.weigh(bits, within, true), low);
  high = builder.add(high, builder.weigh(bits, beyond));
}

Address LinearAddress::at(int64_t offset) {
  // What the exclusive or cannot touch becomes the instruction's constant.
  int64_t flipped = offset % period & lowBits;
  Value &variant = variants[flipped];
  if (!variant)
    variant = builder.view(part,
                           builder.apply<arith::XOrIOp>(
                               builder.apply<arith::OrIOp>(high, low), flipped),
                           bytes, element);
  return {variant,
          {builder.index((offset - flipped) * 8 / getStorageBits(element))}};
}
