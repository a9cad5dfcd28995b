#include "Limits.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace mlir::nv;

constexpr size_t kMaxNesting = 256;
constexpr int64_t kMaxKernelOps = 1 << 18, kMaxUnrollFactor = 1024;

/// The length of a string, a comment or an arrow at the start of `rest`,
/// else 1.
static size_t measureToken(StringRef rest) {
  if (rest.starts_with("//"))
    return rest.find_first_of("\r\n");
  if (rest.starts_with("->"))
    return 2;
  size_t length = 1;
  if (rest[0] != '"')
    return length;
  while (length < rest.size() && rest[length] != '"' && rest[length] != '\n')
    length += rest[length] == '\\' ? 2 : 1;
  return length + 1;
}

LogicalResult nv::checkNesting(llvm::MemoryBufferRef text) {
  std::string open;
  for (StringRef rest = text.getBuffer(); !rest.empty();
       rest = rest.substr(measureToken(rest))) {
    if (StringRef("([{<").contains(rest[0]))
      open += rest[0];
    else if (rest[0] == '>' && StringRef(open).ends_with("<"))
      open.pop_back();
    // A '<' that is still open was a comparison.
    else if (StringRef(")]}").contains(rest[0]))
      open.resize(StringRef(open).rtrim('<').substr(1).size());
    if (open.size() <= kMaxNesting)
      continue;
    llvm::SourceMgr sources;
    sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text), {});
    sources.PrintMessage(
        llvm::SMLoc::getFromPointer(rest.data()), llvm::SourceMgr::DK_Error,
        "brackets nest " + Twine(open.size()) +
            " deep here, but the limit is " + Twine(kMaxNesting) +
            "; move the inner part into a function");
    return failure();
  }
  return success();
}

namespace {
/// Counts ops, with those of each callee once for each call.
class InlinedSizes {
public:
  int64_t get(Operation *root) {
    // A recursive call finds 0, and is not inlined.
    if (auto [known, isNew] = sizes.try_emplace(root, 0); !isNew)
      return known->second;
    int64_t size = 0;
    root->walk([&](Operation *op) {
      auto call = dyn_cast<CallOpInterface>(op);
      Operation *callee = call && !op->hasAttr("no_inline")
                              ? call.resolveCallableInTable(&symbols)
                              : nullptr;
      size += callee && !callee->hasAttr("no_inline") ? get(callee) : 1;
      size = std::min(size, kMaxKernelOps + 1);
    });
    return sizes[root] = size;
  }

private:
  SymbolTableCollection symbols;
  DenseMap<Operation *, int64_t> sizes;
};
} // namespace

LogicalResult nv::checkKernelSizes(Operation *root) {
  InlinedSizes sizes;
  WalkResult walk = root->walk([&](Operation *op) -> WalkResult {
    if (isa<gpu::LaunchOp, gpu::GPUFuncOp>(op) && sizes.get(op) > kMaxKernelOps)
      return LogicalResult(emitError(op->getLoc())
                           << "this kernel has more than " << kMaxKernelOps
                           << " ops once its calls are inlined; use loops, or "
                              "mark functions no_inline");
    return success();
  });
  return failure(walk.wasInterrupted());
}

LogicalResult nv::checkUnrollFactors(Operation *root) {
  WalkResult walk = root->walk([](Operation *op) -> WalkResult {
    if (!op->getName().getStringRef().starts_with("transform.loop.unroll"))
      return success();
    auto factor = op->getAttrOfType<IntegerAttr>("factor");
    if (!factor || factor.getInt() <= kMaxUnrollFactor)
      return success();
    return op->emitOpError()
           << "has the factor " << factor.getInt() << ", but the limit is "
           << kMaxUnrollFactor << "; unroll by less";
  });
  return failure(walk.wasInterrupted());
}
