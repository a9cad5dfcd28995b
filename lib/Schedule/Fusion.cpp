// An elementwise op can join the tiles of a contraction if each of its loops
// stands for a dimension of the result C, and each buffer that the group writes
// is indexed in one way by all of it. Then no tile needs another's values.

#include "Structured.h"
#include "mlir-nvgpu/Analysis/MemoryAccess.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::nv;

constexpr size_t kMaxNeighbours = 32;

namespace {
struct Access {
  Value buffer;
  /// From C's dimensions to the buffer's; null if each tile reads much of it.
  AffineMap map;
  bool isWrite;
  /// Producers are negative, and the ops already in the tiles are 0.
  int time;
};

struct Member {
  linalg::LinalgOp op;
  int time;
  /// From C's dimensions to the op's loops.
  AffineMap loops = {};
};

struct Group {
  /// Whether `members` can all join.
  bool align();
  void addAccesses(const Member &member);

  SmallVector<Access> accesses;
  SmallVector<Member> members;
};
} // namespace

void Group::addAccesses(const Member &member) {
  linalg::LinalgOp op = member.op;
  for (OpOperand &operand : op->getOpOperands())
    if (isa<MemRefType>(operand.get().getType()))
      accesses.push_back(
          {operand.get(),
           op.getMatchingIndexingMap(&operand).compose(member.loops),
           op.isDpsInit(&operand), member.time});
}

bool Group::align() {
  auto alignOne = [&](Member &member) {
    for (OpOperand &operand : member.op->getOpOperands())
      for (const Access &access : accesses)
        if (AffineMap own = member.op.getMatchingIndexingMap(&operand);
            access.buffer == operand.get() && access.map &&
            access.map.isPermutation() && own.isPermutation() &&
            (access.isWrite || member.op.isDpsInit(&operand)))
          return member.loops = inversePermutation(own).compose(access.map),
                 true;
    return false;
  };
  for (size_t left = members.size(); left; --left) {
    auto next = llvm::find_if(members, [&](Member &member) {
      return !member.loops && alignOne(member);
    });
    if (next == members.end())
      return false;
    addAccesses(*next);
  }
  for (const Access &write : accesses)
    for (const Access &other : accesses)
      if (write.isWrite && (write.time || other.time) &&
          getRoot(write.buffer) == getRoot(other.buffer) &&
          (write.buffer != other.buffer || !write.map ||
           write.map != other.map))
        return false;
  return true;
}

/// Whether the container can move down across `op`.
static bool isInert(Operation *op) {
  return !op->hasTrait<OpTrait::IsTerminator>() &&
         (isMemoryEffectFree(op) ||
          isa<memref::AllocOp, gpu::AllocOp, cf::AssertOp>(op));
}

static SmallVector<Member> findNeighbours(Operation *container, int direction) {
  SmallVector<Member> found;
  Operation *op = container;
  while ((op = direction > 0 ? op->getNextNode() : op->getPrevNode()) &&
         found.size() < kMaxNeighbours) {
    if (isElementwiseOnTiles(op))
      found.push_back(
          {cast<linalg::LinalgOp>(op), direction * int(found.size() + 1)});
    else if (!isInert(op))
      break;
  }
  return found;
}

static Group findGroup(Operation *container, ArrayRef<Access> own) {
  SmallVector<Member> before = findNeighbours(container, -1),
                      after = findNeighbours(container, 1);
  for (size_t consumers = after.size();; --consumers)
    for (int producers = before.size(); producers >= 0; --producers) {
      Group group{SmallVector<Access>(own), {}};
      llvm::append_range(group.members,
                         llvm::reverse(ArrayRef(before).take_front(producers)));
      llvm::append_range(group.members, ArrayRef(after).take_front(consumers));
      if (group.align())
        return group;
    }
}

/// Whether what is read from `read` reaches a buffer other than `written` that
/// outlives the group.
static bool feedsOtherResult(const Group &group, Operation *container,
                             Value read, Value written) {
  auto isInner = [&](Operation *user) {
    return container->isAncestor(user) ||
           isa<memref::DimOp, memref::DeallocOp, ViewLikeOpInterface>(user) ||
           llvm::any_of(group.members, [&](const Member &member) {
             return member.op == user;
           });
  };
  DenseSet<Value> fed{read};
  for (Member member : group.members)
    if (llvm::any_of(member.op->getOperands(),
                     [&](Value operand) { return fed.contains(operand); }))
      fed.insert_range(member.op.getDpsInits());
  return llvm::any_of(fed, [&](Value buffer) {
    Value root = getRoot(buffer);
    return buffer != read && buffer != written &&
           !(root.getDefiningOp<memref::AllocOp>() &&
             llvm::all_of(getAllUsers(root), isInner));
  });
}

/// Whether the result of `op` needs each operand even after folding, which a
/// select's or an integer product's does not.
static bool needsAllOperands(Operation &op) {
  return isa<arith::AddIOp, CastOpInterface>(op) ||
         (llvm::all_of(op.getOperandTypes(), llvm::IsaPred<FloatType>) &&
          llvm::all_of(op.getResultTypes(), llvm::IsaPred<FloatType>));
}

/// Whether `read` is loaded once, and all that goes to `written` is computed
/// from it.
static bool isComputedFrom(const Group &group, Value read, Value written) {
  DenseSet<Value> computed{read};
  auto isComputed = [&](Value value) { return computed.contains(value); };
  for (Member member : group.members) {
    linalg::LinalgOp op = member.op;
    for (OpOperand *operand : op.getOpOperandsMatchingBBargs())
      if (isComputed(operand->get()))
        computed.insert(op.getMatchingBlockArgument(operand));
    for (Operation &inner : op.getBlock()->without_terminator())
      if (needsAllOperands(inner) &&
          llvm::any_of(inner.getOperands(), isComputed))
        computed.insert_range(inner.getResults());
    for (auto [output, value] :
         llvm::zip(op.getDpsInits(), op.getBlock()->back().getOperands()))
      if (isComputed(value))
        computed.insert(output);
      else if (output == written)
        return false;
      else
        computed.erase(output);
  }
  return computed.contains(written) &&
         llvm::count_if(group.accesses, [&](const Access &access) {
           return access.buffer == read;
         }) == 1;
}

static void requireNoOverlap(OpBuilder &builder, Location loc,
                             const Group &group, Operation *container) {
  // Two buffers may be one if all reads of the one come before the other's
  // writes. Between threads, only the flow of values keeps that order.
  ArrayRef<Access> accesses = group.accesses;
  llvm::MapVector<std::pair<Value, Value>, bool> pairs;
  for (const Access &write : accesses)
    for (const Access &other : accesses)
      if (write.isWrite && write.buffer != other.buffer &&
          (write.time || other.time) &&
          !(other.isWrite && pairs.contains({other.buffer, write.buffer})))
        pairs.try_emplace({write.buffer, other.buffer}, true).first->second &=
            !other.isWrite && other.map == write.map &&
            other.time <= write.time;
  for (auto [pair, mayBeSame] : pairs)
    requireDisjoint(
        builder, loc, pair.first, pair.second,
        mayBeSame &&
            (isComputedFrom(group, pair.second, pair.first) ||
             !feedsOtherResult(group, container, pair.second, pair.first)) &&
            llvm::none_of(accesses, [&](const Access &access) {
              return access.isWrite && access.buffer == pair.second;
            }));
}

Verdict nv::fuseElementwise(RewriterBase &rewriter, Operation *target) {
  Contraction contraction;
  if (Verdict verdict = contraction.match(target))
    return verdict;
  Operation *container = getContainer(target);
  if (!container || !container->hasAttr(kCheckedAttr))
    return refuse(target,
                  "its result is not cut into tiles; take tile_result first");
  Block &body = container->getRegion(0).front();
  Operation *top = body.findAncestorOpInBlock(*target);

  // The loops over K restate the tile of C, which was made before them.
  Value tile = target->getOperand(2);
  while (tile.getParentBlock() != &body &&
         tile.getDefiningOp<memref::SubViewOp>())
    tile = tile.getDefiningOp()->getOperand(0);
  rewriter.setInsertionPoint(top);
  Slice result(rewriter, tile, container);
  bool isPlain = isOutside(result.base, container) && result.base != tile;
  container->walk([&](Operation *op) {
    isPlain &= op == target || !isa<linalg::LinalgOp>(op);
  });
  if (!isPlain)
    return refuse(
        target,
        "its tiles hold other linalg ops; fuse once, after tile_result");
  SmallVector<Access> own{{result.base,
                           rewriter.getMultiDimIdentityMap(result.sizes.size()),
                           true, 0}};
  rewriter.setInsertionPoint(target);
  for (Value input : contraction.op.getDpsInputs())
    own.push_back({Slice(rewriter, input, container).base, {}, false, 0});

  Group group = findGroup(container, own);
  if (!group.members.empty() && group.members.back().time > 0)
    rewriter.moveOpBefore(container, group.members.back().op);
  rewriter.setInsertionPoint(container);
  for (const Member &member : group.members)
    assertSizesAgree(rewriter, member.op);
  requireNoOverlap(rewriter, target->getLoc(), group, container);
  for (const Member &member : group.members) {
    rewriter.setInsertionPoint(member.time < 0 ? top : body.getTerminator());
    restrictLoops(
        rewriter, member.op,
        applyPermutationMap<OpFoldResult>(member.loops, result.offsets),
        applyPermutationMap<OpFoldResult>(member.loops, result.sizes));
  }
  (void)runRegionDCE(rewriter, container->getRegions());
  return std::nullopt;
}
