#include "mlir-nvgpu/TransformOps/TransformOps.h"

#include "mlir-nvgpu/Conversion/NVGPUToNVVM.h"
#include "mlir-nvgpu/Dialect/Types.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/TransformOps/MemRefTransformOps.h"
#include "mlir/Dialect/Transform/IR/TransformDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#define GET_OP_CLASSES
#include "mlir-nvgpu/TransformOps/TransformOps.h.inc"
#define GET_OP_CLASSES
#include "mlir-nvgpu/TransformOps/TransformOps.cpp.inc"

using namespace mlir;
using namespace mlir::nv;

void transform::NVGPUToNVVMPatternsOp::populatePatterns(
    TypeConverter &typeConverter, RewritePatternSet &patterns) {
  auto &converter = static_cast<LLVMTypeConverter &>(typeConverter);
  addNVGPUTypeConversions(converter);
  populateNVGPUToNVVMPatterns(converter, patterns);
}

LogicalResult transform::NVGPUToNVVMPatternsOp::verifyTypeConverter(
    transform::TypeConverterBuilderOpInterface builder) {
  if (builder.getTypeConverterType() == "LLVMTypeConverter")
    return success();
  return emitOpError() << "lowers to LLVM types, which a "
                       << builder.getTypeConverterType() << " cannot give";
}

namespace {
struct Extension : transform::TransformDialectExtension<Extension> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Extension)
  using Base::Base;

  void init() {
    declareGeneratedDialect<affine::AffineDialect>();
    declareGeneratedDialect<cf::ControlFlowDialect>();
    declareGeneratedDialect<memref::MemRefDialect>();
    declareGeneratedDialect<vector::VectorDialect>();
    declareGeneratedDialect<NVGPUDialect>();
    declareGeneratedDialect<NVVM::NVVMDialect>();
    registerTransformOps<
#define GET_OP_LIST
#include "mlir-nvgpu/TransformOps/TransformOps.cpp.inc"
        ,
#define GET_OP_LIST
#include "mlir/Dialect/MemRef/TransformOps/MemRefTransformOps.cpp.inc"
        >();
  }
};
} // namespace

void nv::registerTransformOps(DialectRegistry &registry) {
  registry.addExtensions<Extension>();
}
