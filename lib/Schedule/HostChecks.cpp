// What the host asserts, so that tiles give the results of the whole.

#include "Structured.h"
#include "mlir-nvgpu/Analysis/MemoryAccess.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::nv;
using arith::CmpIPredicate;

static bool isArgument(Value value) {
  return !value.getDefiningOp() && value.getParentBlock()->isEntryBlock() &&
         isa<FunctionOpInterface>(value.getParentBlock()->getParentOp());
}

static std::string describe(Value memref) {
  if (isArgument(memref))
    return llvm::formatv("argument {0}",
                         cast<BlockArgument>(memref).getArgNumber());
  Value root = getRoot(memref);
  return isArgument(root) ? "a view of " + describe(root) : "an inner buffer";
}

static void check(ImplicitLocOpBuilder &builder, Value condition,
                  StringRef message) {
  if (!matchPattern(condition, m_One()))
    cf::AssertOp::create(builder, condition, message);
}

void nv::assertSizesAgree(OpBuilder &outer, linalg::LinalgOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), outer);
  for (unsigned loop = 0; loop < op.getNumLoops(); ++loop) {
    SmallVector<std::pair<Value, unsigned>> dims;
    op.mapIterationSpaceDimToAllOperandDims(loop, dims);
    auto getSize = [&](auto dim) {
      return builder.createOrFold<memref::DimOp>(dim.first, dim.second);
    };
    for (auto dim : llvm::drop_begin(dims, !dims.empty())) {
      Value first = getSize(dims[0]), other = getSize(dim);
      if (!isEqualConstantIntOrValue(first, other))
        check(builder,
              builder.createOrFold<arith::CmpIOp>(CmpIPredicate::eq, first,
                                                  other),
              llvm::formatv("{0} needs dimension {1} of {2} to be as long as "
                            "dimension {3} of {4}",
                            op->getName(), dim.second, describe(dim.first),
                            dims[0].second, describe(dims[0].first))
                  .str());
    }
  }
}

namespace {
/// The addresses from a memref's lowest byte to just past its highest.
struct Span {
  Span(ImplicitLocOpBuilder &builder, Value memref);

  Value first, end, isEmpty;
  /// The address of element 0, and the strides in bytes.
  SmallVector<Value> placement;
};
} // namespace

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
  // Half bytes count as whole ones, which only makes the span longer.
  Value bytes =
      index(llvm::divideCeil(getStorageBits(type.getElementType()), 8));
  auto parts = memref::ExtractStridedMetadataOp::create(builder, memref);
  Value pointer =
      memref::ExtractAlignedPointerAsIndexOp::create(builder, memref);
  Value zero = index(0);
  first = add(pointer, times(get(parts.getConstifiedMixedOffset()), bytes));
  placement = {first};
  end = add(first, bytes);
  if (getStorageBits(type.getElementType()) < 8)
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

void nv::assertDisjoint(OpBuilder &outer, Location loc, Value written,
                        Value other, bool mayBeSame) {
  auto isFresh = [](Value root) {
    return isa_and_nonnull<memref::AllocOp, memref::AllocaOp, gpu::AllocOp>(
        root.getDefiningOp());
  };
  auto isWhole = [&](Value root) {
    return isFresh(root) || isArgument(root) ||
           root.getDefiningOp<memref::GetGlobalOp>();
  };
  Value a = getRoot(written), b = getRoot(other);
  // Nothing may write a constant.
  if (isConstantBuffer(b))
    return;
  if (a != b && isWhole(a) && isWhole(b) && (isFresh(a) || isFresh(b)))
    return;
  ImplicitLocOpBuilder builder(loc, outer);
  Span first(builder, written), second(builder, other);
  auto compare = [&](CmpIPredicate predicate, Value x, Value y) {
    return builder.createOrFold<arith::CmpIOp>(predicate, x, y);
  };
  Value holds =
      builder.createOrFold<arith::OrIOp>(first.isEmpty, second.isEmpty);
  auto allow = [&](Value condition) {
    holds = builder.createOrFold<arith::OrIOp>(holds, condition);
  };
  allow(compare(CmpIPredicate::ule, first.end, second.first));
  allow(compare(CmpIPredicate::ule, second.end, first.first));
  if (mayBeSame) {
    Value isSame = compare(CmpIPredicate::eq, first.end, second.end);
    for (auto [x, y] : llvm::zip(first.placement, second.placement))
      isSame = builder.createOrFold<arith::AndIOp>(
          isSame, compare(CmpIPredicate::eq, x, y));
    allow(isSame);
  }
  check(builder, holds,
        describe(written) + " is written while " + describe(other) +
            " is in use, so they must not overlap; pass a copy");
}
