// The chips that the compiler targets.

#ifndef MLIR_NVGPU_HARDWARE_TARGETS_H
#define MLIR_NVGPU_HARDWARE_TARGETS_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

namespace mlir::nv {

/// Chips in order: each has the instructions of those before it.
enum class Sm { Sm70, Sm75, Sm80, Sm86, Sm89, Sm90, Sm90a };

/// PTX ISA versions, as 10 * major + minor.
constexpr int kBasePtxVersion = 80;
constexpr int kNewestPtxVersion = 88;

/// What an instruction needs of its target.
struct Requirement {
  Sm sm = Sm::Sm70;
  int ptxVersion = kBasePtxVersion;
};

struct Target {
  Sm sm;
  llvm::StringLiteral name;
  int64_t sharedBytes;
  /// How much of `sharedBytes` may be declared statically.
  int64_t staticSharedBytes;
};

llvm::ArrayRef<Target> getTargets();
const Target &getTarget(Sm sm);
const Target *findTarget(llvm::StringRef name);
/// The chip that ptxas assembles the PTX of `chip` for.
llvm::StringRef getCubinChip(llvm::StringRef chip);

constexpr int kMaxBlockThreads = 1024;
constexpr int kRegistersPerBlock = 65536;
constexpr int kRegistersPerThread = 255;
constexpr int kNamedBarriers = 16;
constexpr int kMaxClusterBlocks = 16;
/// The bound on an mbarrier's arrival count and on its byte count.
constexpr int64_t kMaxMBarrierCount = (1 << 20) - 1;
constexpr int kMaxTmaRank = 5;
constexpr int kMaxTmaBox = 256;
/// Bulk copies, matrix rows and swizzles all move 16-byte chunks.
constexpr int kChunkBytes = 16;
constexpr int kTensorMapBytes = 128;
constexpr int kTensorMapAlignment = 64;
/// Every swizzle repeats after this many rows.
constexpr int kSwizzleRows = 8;
constexpr int kMaxSwizzlePeriod = 128 * kSwizzleRows;

} // namespace mlir::nv

#endif
