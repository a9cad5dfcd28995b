#ifndef MLIR_NVGPU_CONVERSION_NVGPUTONVVM_H
#define MLIR_NVGPU_CONVERSION_NVGPUTONVVM_H

namespace mlir {
class LLVMTypeConverter;
class Operation;
class RewritePatternSet;

namespace nv {

/// Teaches `converter` the dialect's types and the GPU's address spaces.
void addNVGPUTypeConversions(LLVMTypeConverter &converter);

void populateNVGPUToNVVMPatterns(const LLVMTypeConverter &converter,
                                 RewritePatternSet &patterns);

/// The host's part of the above: making tensor maps.
void populateTensorMapCreationPattern(const LLVMTypeConverter &converter,
                                      RewritePatternSet &patterns);

/// Adds the waits that keep registers safe from a running wgmma, and spares the
/// patterns those that no path needs.
void planWgmmaWaits(Operation *root);

} // namespace nv
} // namespace mlir

#endif
