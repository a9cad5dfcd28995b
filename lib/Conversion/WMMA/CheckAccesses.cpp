// A WMMA load or store has no bounds, and takes its `leadDimension` on trust.
// This refuses those that can be seen to go wrong.

#include "Fragments.h"
#include "mlir-nvgpu/Analysis/MemoryAccess.h"
#include "mlir-nvgpu/Dialect/Types.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::nv;

namespace {
class AccessChecker : FragmentAccess {
public:
  explicit AccessChecker(const FragmentAccess &access)
      : FragmentAccess(access), buffer(memref.getType()), lines(getLines()),
        line(isTransposed ? "column" : "row") {}

  LogicalResult check(StringRef chip);

private:
  LogicalResult checkMemRef();
  LogicalResult checkBounds();
  LogicalResult checkAlignment();
  LogicalResult explain(InFlightDiagnostic error);
  int64_t getReachedIndex(int dim);

  MemRefType buffer;
  Shape lines;
  StringRef line;
  /// In elements of the fragment, where the memref holds vectors of them.
  SmallVector<int64_t> sizes, strides;
  int64_t width = 1;
};
} // namespace

LogicalResult AccessChecker::explain(InFlightDiagnostic error) {
  Diagnostic &note = error.attachNote();
  note << "leadDimension is the distance in memory, in elements, from one "
       << line << " of the matrix to the next";
  if (strides.size() > 1 && ShapedType::isStatic(strides.end()[-2]))
    note << ", which is " << strides.end()[-2] << " for the rows of " << buffer;
  note << "; it does not limit the access, which always moves the whole "
       << type.getShape()[0] << "x" << type.getShape()[1] << " matrix";
  return error;
}

LogicalResult AccessChecker::checkMemRef() {
  if (int64_t(indices.size()) != buffer.getRank())
    return op->emitOpError() << "has " << indices.size() << " indices for "
                             << buffer << ", which needs " << buffer.getRank();
  if (!buffer.isStrided() || !buffer.getRank())
    return op->emitOpError()
           << "needs a strided memref of rank 1 or more, but has " << buffer;
  Attribute space = buffer.getMemorySpace();
  if (!isSharedSpace(space) &&
      (!isGlobalSpace(space) ||
       getRoot(memref).getDefiningOp<memref::AllocaOp>()))
    return op->emitOpError()
           << "needs memory that the whole warp sees, global or workgroup, but "
              "each thread has its own copy of this "
           << buffer;
  Type element = buffer.getElementType();
  if (auto vector = dyn_cast<VectorType>(element)) {
    width = vector.getNumElements();
    element = vector.getElementType();
  }
  if (element != type.getElementType() &&
      !(element.isInteger(8) && type.getElementType().isInteger(8)))
    return op->emitOpError()
           << "moves " << type.getElementType() << " and converts nothing, but "
           << "the memref holds " << element;

  auto scale = [&](int64_t &count) {
    if (ShapedType::isStatic(count))
      count *= width;
  };
  sizes = llvm::to_vector(buffer.getShape());
  strides = buffer.getStridesAndOffset().first;
  scale(sizes.back());
  llvm::for_each(llvm::drop_end(strides), scale);
  return success();
}

/// A value that the index takes for certain, or else 0, the least that it can.
int64_t AccessChecker::getReachedIndex(int dim) {
  int64_t scale = dim + 1 == buffer.getRank() ? width : 1;
  if (std::optional<int64_t> index = getConstantIntValue(indices[dim]))
    return *index * scale;
  scf::ForOp loop = scf::getForInductionVarOwner(indices[dim]);
  if (!loop)
    return 0;
  // A branch, or an inner loop that may be empty, could skip the last turn.
  for (Operation *around = op; around != loop;) {
    auto inner = dyn_cast<scf::ForOp>(around = around->getParentOp());
    std::optional<APInt> turns =
        inner ? inner.getStaticTripCount() : std::nullopt;
    if (!turns || turns->isZero())
      return 0;
  }
  auto first = getConstantIntValue(loop.getLowerBound()),
       step = getConstantIntValue(loop.getStep());
  if (!first || !step)
    return 0;
  return (*first + (loop.getStaticTripCount()->getZExtValue() - 1) * *step) *
         scale;
}

LogicalResult AccessChecker::checkBounds() {
  int last = buffer.getRank() - 1;
  auto isKnown = ShapedType::isStatic;
  // The lines follow the outermost dimension whose stride divides the lead.
  SmallVector<int64_t> extents(last + 1, 1);
  extents[last] = lines.column();
  int64_t span = (lines.row() - 1) * lead + lines.column();
  auto along = llvm::find_if(llvm::seq(last), [&](int dim) {
    return sizes[dim] != 1 && strides[dim] > 0 && lead % strides[dim] == 0;
  });
  if (along != llvm::seq(last).end()) {
    extents[*along] = (lines.row() - 1) * (lead / strides[*along]) + 1;
  } else if (llvm::all_of(strides, isKnown)) {
    extents[last] = span;
    if (isKnown(sizes[last]) && span > sizes[last] && lead &&
        llvm::any_of(llvm::drop_end(sizes), [](int64_t n) { return n != 1; }))
      return explain(op->emitOpError()
                     << "has leadDimension = " << lead << ", so its " << line
                     << "s do not follow those of " << buffer);
  }

  for (int dim = 0; dim <= last; ++dim) {
    int64_t index = getReachedIndex(dim), end = index + extents[dim];
    if (index >= 0 && (!isKnown(sizes[dim]) || end <= sizes[dim]))
      continue;
    InFlightDiagnostic error = op->emitOpError();
    error << "leaves " << buffer << ": its " << type.getShape()[0] << "x"
          << type.getShape()[1] << " matrix covers " << index << " to "
          << end - 1 << " of dimension " << dim;
    if (isKnown(sizes[dim]))
      error << ", which has " << sizes[dim];
    error.attachNote() << "pad the buffer to whole matrices, or write a "
                          "vector.contract, which convert-vector-to-gpu pads";
    return explain(std::move(error));
  }
  return success();
}

LogicalResult AccessChecker::checkAlignment() {
  int64_t bytes = getElementBytes(type);
  int64_t unit = std::min<int64_t>(kChunkBytes / bytes, lines.column());
  if (lead % unit)
    return explain(op->emitOpError()
                   << "has leadDimension = " << lead << ", but each " << line
                   << " must start on " << unit * bytes << " bytes; pad the "
                   << "buffer's rows to a multiple of " << unit << " elements");
  // A buffer starts on a chunk, but a view may not, and a branch may test that.
  int64_t offset = buffer.getStridesAndOffset().second;
  if (ShapedType::isDynamic(offset) || getRoot(memref) != memref ||
      isa<scf::IfOp>(op->getParentOp()))
    return success();
  offset *= width;
  for (auto [dim, index] : llvm::enumerate(indices)) {
    int64_t stride = dim + 1 == indices.size() ? width : strides[dim];
    std::optional<int64_t> steps = getConstantIntValue(index);
    if (steps == 0 || (ShapedType::isStatic(stride) && stride % unit == 0))
      continue;
    if (!steps || ShapedType::isDynamic(stride))
      return success();
    offset += *steps * stride;
  }
  if (offset % unit)
    return op->emitOpError()
           << "starts " << offset << " elements into its buffer, but must "
           << "start on " << unit * bytes << " bytes, a multiple of " << unit
           << " elements";
  return success();
}

LogicalResult AccessChecker::check(StringRef chip) {
  if (failed(checkMemRef()))
    return failure();
  if (lead < 0 || lead > INT32_MAX)
    return explain(op->emitOpError() << "has leadDimension = " << lead
                                     << ", but it must be 0 to 2^31 - 1");
  if (failed(checkBounds()))
    return failure();
  // A load with no distance between its lines repeats one.
  if (lead < lines.column() && (lead || !op->getNumResults()))
    return explain(op->emitOpError()
                   << "has leadDimension = " << lead << ", so its " << line
                   << "s of " << lines.column() << " elements overlap");
  return isRdna3(chip) ? success() : checkAlignment();
}

LogicalResult nv::checkAccess(const FragmentAccess &access, StringRef chip) {
  return AccessChecker(access).check(chip);
}
