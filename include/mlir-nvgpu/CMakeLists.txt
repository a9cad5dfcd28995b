file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/Dialect ${CMAKE_CURRENT_BINARY_DIR}/TransformOps
  ${CMAKE_CURRENT_BINARY_DIR}/Conversion)

set(LLVM_TARGET_DEFINITIONS Dialect/NVGPU.td)
mlir_tablegen(Dialect/Dialect.h.inc -gen-dialect-decls)
mlir_tablegen(Dialect/Dialect.cpp.inc -gen-dialect-defs)
mlir_tablegen(Dialect/Enums.h.inc -gen-enum-decls)
mlir_tablegen(Dialect/Enums.cpp.inc -gen-enum-defs)
mlir_tablegen(Dialect/Attributes.h.inc -gen-attrdef-decls)
mlir_tablegen(Dialect/Attributes.cpp.inc -gen-attrdef-defs)
mlir_tablegen(Dialect/Types.h.inc -gen-typedef-decls)
mlir_tablegen(Dialect/Types.cpp.inc -gen-typedef-defs)
mlir_tablegen(Dialect/Ops.h.inc -gen-op-decls)
mlir_tablegen(Dialect/Ops.cpp.inc -gen-op-defs)
mlir_tablegen(Dialect/Reference.md -gen-dialect-doc)

set(LLVM_TARGET_DEFINITIONS Dialect/Interfaces.td)
mlir_tablegen(Dialect/Interfaces.h.inc -gen-op-interface-decls)
mlir_tablegen(Dialect/Interfaces.cpp.inc -gen-op-interface-defs)

set(LLVM_TARGET_DEFINITIONS Passes.td)
mlir_tablegen(Passes.h.inc -gen-pass-decls -name NVGPU)
mlir_tablegen(Passes.md -gen-pass-doc)

set(LLVM_TARGET_DEFINITIONS Conversion/Passes.td)
mlir_tablegen(Conversion/Passes.h.inc -gen-pass-decls -name TensorCore)
mlir_tablegen(Conversion/Passes.md -gen-pass-doc)

set(LLVM_TARGET_DEFINITIONS TransformOps/TransformOps.td)
mlir_tablegen(TransformOps/TransformOps.h.inc -gen-op-decls)
mlir_tablegen(TransformOps/TransformOps.cpp.inc -gen-op-defs)
mlir_tablegen(TransformOps/Reference.md -gen-op-doc)

add_public_tablegen_target(NVGPUGen)
