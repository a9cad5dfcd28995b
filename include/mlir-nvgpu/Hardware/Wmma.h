// The WMMA instructions of NVIDIA's chips and of AMD's RDNA3.

#ifndef MLIR_NVGPU_HARDWARE_WMMA_H
#define MLIR_NVGPU_HARDWARE_WMMA_H

#include "mlir-nvgpu/Hardware/Instructions.h"

#include <string>

namespace mlir::nv {

struct WmmaInstruction {
  MmaTypes types;
  int m, n, k;
  /// What it needs on NVIDIA's chips.
  Feature feature = Feature::Base;

  Shape getShape(MmaOperand operand) const {
    return {operand == MmaOperand::B ? k : m, operand == MmaOperand::A ? k : n};
  }
  bool takes(MmaOperand operand, Scalar scalar) const {
    return llvm::is_contained(
        operand == MmaOperand::C ? types.accumulators : types.inputs, scalar);
  }
};

llvm::ArrayRef<llvm::StringLiteral> getRdna3Chips();
bool isRdna3(llvm::StringRef chip);

/// Empty for a chip that is not known.
llvm::SmallVector<const WmmaInstruction *>
getWmmaInstructions(llvm::StringRef chip);

/// The same as text for a message.
std::string describeWmmaInstructions(llvm::StringRef chip);

/// Whether the same register of an f16 and an f32 accumulator holds the same
/// element. It does not on Volta.
bool hasOneAccumulatorLayout(llvm::StringRef chip);

} // namespace mlir::nv

#endif
