// What a launch assumes of its buffers, as attributes of the host function's
// arguments. Calls from Python and exported functions check them.
//
//   func.func @f(%a: memref<?xf32>, %b: memref<?xf32>,
//                %c: memref<?xf32> {nvgpu.written,
//                                   nvgpu.disjoint = array<i64: 0>,
//                                   nvgpu.disjoint_or_same = array<i64: 1>})
//
// What such attributes cannot say, the host asserts on address ranges.

#ifndef MLIR_NVGPU_TRANSFORMS_CONTRACT_H
#define MLIR_NVGPU_TRANSFORMS_CONTRACT_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::nv {

/// Some op may write the argument.
constexpr StringLiteral kWrittenAttr = "nvgpu.written";
/// Its elements share no memory with each other, nor with those of the
/// arguments at these positions.
constexpr StringLiteral kDisjointAttr = "nvgpu.disjoint";
/// The same, but each of these may also be the very same view.
constexpr StringLiteral kDisjointOrSameAttr = "nvgpu.disjoint_or_same";

/// On a launch or an `scf.forall` for which a schedule has required all that it
/// assumes. It holds the number of dimensions that were cut.
constexpr StringLiteral kCheckedAttr = "nvgpu.disjoint_buffers";

/// Requires at `builder` that the two share no byte, or if `mayBeSame` that
/// they are one view.
void requireDisjoint(OpBuilder &builder, Location loc, Value written,
                     Value other, bool mayBeSame);

/// Whether the two cannot overlap, or are arguments that are required not to.
bool areKnownDisjoint(Value a, Value b);

/// Gives `kWrittenAttr` to the arguments that host code or a kernel may write.
void markWrittenArguments(ModuleOp module);

/// Replaces a function's attributes by assertions, for callers that do not read
/// them.
void assertContract(Operation *function);

/// "argument 1", "a view of argument 1" or "an inner buffer".
std::string describeBuffer(Value memref);

} // namespace mlir::nv

#endif
