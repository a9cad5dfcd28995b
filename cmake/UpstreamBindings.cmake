# Declares upstream's Python bindings, from the sources in the xtc-mlir-dev wheel, under NVGPUPython.

nvgpu_wheel_path(upstream xtc-mlir-dev mlir/src/python)

set(dialects
  affine amdgpu arith bufferization builtin cf complex func gpu index linalg llvm math memref nvvm pdl rocdl
  scf tensor transform ub vector
  bufferization_transform gpu_transform loop_transform memref_transform structured_transform
  tensor_transform vector_transform
  transform_debug_extension transform_pdl_extension transform_tune_extension)
set(groups Core.Python Core.Python.Extras ExecutionEngine
  Dialects.transform.extras Dialects.transform.interpreter)
foreach(dialect IN LISTS dialects)
  list(APPEND groups Dialects.${dialect} Dialects.${dialect}.ops_gen)
endforeach()
foreach(group IN LISTS groups)
  declare_mlir_python_sources(Upstream.${group} ADD_TO_PARENT NVGPUPython
    ROOT_DIR ${upstream}/MLIRPythonSources.${group} SOURCES_GLOB *.py)
endforeach()

function(upstream_extension folder module)
  set(root ${upstream}/MLIRPythonExtension.${folder})
  file(GLOB sources RELATIVE ${root} ${root}/*.cpp)
  declare_mlir_python_extension(Upstream.${module} ${ARGN} MODULE_NAME ${module}
    ADD_TO_PARENT NVGPUPython ROOT_DIR ${root} SOURCES ${sources} PRIVATE_LINK_LIBS LLVMSupport)
endfunction()

upstream_extension(MLIRPythonSupport MLIRPythonSupport _PRIVATE_SUPPORT_LIB)
upstream_extension(Core _mlir)
upstream_extension(ExecutionEngine _mlirExecutionEngine)
upstream_extension(TransformInterpreter _mlirTransformInterpreter)
foreach(dialect AMDGPU GPU LLVM Linalg PDL Transform)
  upstream_extension(Dialects.${dialect}.Nanobind _mlirDialects${dialect})
endforeach()
