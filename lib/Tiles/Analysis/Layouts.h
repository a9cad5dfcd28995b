// The layouts that memory and the tensor cores ask for.

#ifndef MLIR_NVGPU_LIB_TILES_ANALYSIS_LAYOUTS_H
#define MLIR_NVGPU_LIB_TILES_ANALYSIS_LAYOUTS_H

#include "Team.h"

namespace mlir::nv {

constexpr int64_t kWidestSwizzle = 128;
/// Of one bank of shared memory, and of all.
constexpr int64_t kBankWidth = 4, kBankBytes = 128;

/// The largest power of two that divides `extent`.
inline int64_t getEvenPart(int64_t extent) { return extent & -extent; }

/// An element's size in registers.
int64_t getRegisterBits(Type element);
/// How many of them make 16 bytes.
int64_t getChunkElements(Type element);

/// How many neighbours along `axis` a thread can move at once.
int64_t getRun(LayoutAttr layout, Position shape, Type element, int axis);

/// Lanes lie side by side along `axis`, with up to 16 bytes each. They have at
/// least `shortestRun` elements, even if that leaves some with copies.
LayoutAttr getCoalescedLayout(Type tile, int axis, const Team &team,
                              int64_t shortestRun = 1);

/// The largest piece of a tile that lies in one group of `1 << bits` threads.
Position getGroupPart(LayoutAttr layout, Position shape, int bits);

/// `layout`, or one near it in which a warp writes whole sectors along `axis`,
/// at 16 bytes a lane if shuffles can bring that about.
LayoutAttr getStoreLayout(LayoutAttr layout, Type tile, int axis,
                          const Team &team);

/// One `mma.sync` of a warp. Volta's four products make a square.
struct Fragment {
  Fragment(TileDotOp dot, MmaOperand operand);

  SmallVector<Position> steps;
  /// Where the elements of lane 0 lie, in the order of its registers.
  SmallVector<Position> elements;
};

/// The layout of C. With `keepsRows`, warps split rows for as long as they can.
LayoutAttr getSumLayout(TileDotOp dot, bool keepsRows);
bool isSumLayout(TileDotOp dot, LayoutAttr layout);
/// The layout of A or B that goes with C's.
LayoutAttr getOperandLayout(TileDotOp dot, MmaOperand operand, LayoutAttr sums);

/// The part of A or B that each warpgroup of a wgmma reads.
Position getWarpgroupPart(TileDotOp dot, MmaOperand operand);

} // namespace mlir::nv

#endif
