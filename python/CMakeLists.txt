include(MLIRDetectPythonEnv)
include(AddMLIRPython)
mlir_configure_python_dev_packages()

set(MLIR_BINDINGS_PYTHON_NB_DOMAIN mlir_nvgpu)
add_compile_definitions(MLIR_PYTHON_PACKAGE_PREFIX=mlir_nvgpu.)
if(LLVM_ENABLE_ASSERTIONS)
  # Upstream's bindings would abort Python whenever a pass reports an error and yet succeeds.
  add_compile_options(-DNDEBUG)
endif()

declare_mlir_python_sources(NVGPUPython)
include(${PROJECT_SOURCE_DIR}/cmake/UpstreamBindings.cmake)

declare_mlir_python_extension(NVGPUPython.Compiler MODULE_NAME _nvgpu ADD_TO_PARENT NVGPUPython
  SOURCES ext/CompilerModule.cpp ext/HostGuard.cpp ext/Types.cpp
  PRIVATE_LINK_LIBS LLVMSupport)
declare_mlir_python_extension(NVGPUPython.Emulator MODULE_NAME _emulator ADD_TO_PARENT NVGPUPython
  SOURCES ext/EmulatorModule.cpp PRIVATE_LINK_LIBS NVGPUEmulator)
set(launch Arguments.cpp LaunchModule.cpp Plan.cpp Replay.cpp)
list(TRANSFORM launch PREPEND ext/Launch/)
declare_mlir_python_extension(NVGPUPython.Launch MODULE_NAME _launch ADD_TO_PARENT NVGPUPython
  SOURCES ${launch} PRIVATE_LINK_LIBS LLVMSupport)
# nanobind would optimise a warm call for size.
set_source_files_properties(${launch} PROPERTIES COMPILE_OPTIONS -O2
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_SOURCE_DIR}/mlir_nvgpu/symbolic)

add_mlir_python_modules(wheel
  ROOT_PREFIX ${NVGPU_PACKAGE_DIR}
  INSTALL_PREFIX mlir_nvgpu
  DECLARED_SOURCES NVGPUPython
  COMMON_CAPI_LINK_LIBS NVGPUCompiler)

# The file takes over three lookups, and copies a private table.
set(support wheel.extension.MLIRPythonSupport-mlir_nvgpu.so)
set(wrap LINKER:--wrap=_ZN4mlir6python10mlir_nvgpu9PyGlobals)
target_sources(${support} PRIVATE ext/Isolation.cpp)
set_source_files_properties(ext/Isolation.cpp PROPERTIES COMPILE_OPTIONS -fno-access-control)
target_link_options(${support} PRIVATE
  ${wrap}16lookupTypeCasterE10MlirTypeID11MlirDialect
  ${wrap}17lookupValueCasterE10MlirTypeID11MlirDialect
  ${wrap}20lookupOperationClassEN4llvm9StringRefE)

set(LLVM_TARGET_DEFINITIONS ${PROJECT_SOURCE_DIR}/include/mlir-nvgpu/Dialect/NVGPU.td)
mlir_tablegen(_nvgpu_ops_gen.py -gen-python-op-bindings -bind-dialect=nvgpu)
mlir_tablegen(_nvgpu_enum_gen.py -gen-python-enum-bindings)
set(LLVM_TARGET_DEFINITIONS ${PROJECT_SOURCE_DIR}/include/mlir-nvgpu/TransformOps/TransformOps.td)
mlir_tablegen(_nvgpu_transform_ops_gen.py -gen-python-op-bindings -bind-dialect=transform
  -dialect-extension=nvgpu_transform)
add_public_tablegen_target(NVGPUPythonGen)
add_dependencies(wheel NVGPUPythonGen)
install(FILES ${TABLEGEN_OUTPUT} DESTINATION mlir_nvgpu/dialects COMPONENT wheel)
install(FILES ext/_site_initialize_0.py DESTINATION ${NVGPU_LIBS_INSTALL_DIR} COMPONENT wheel)

# These two packages of upstream's only register their passes, which the compiler library has done.
foreach(module _mlirGPUPasses _mlirLinalgPasses)
  file(TOUCH ${CMAKE_CURRENT_BINARY_DIR}/${module}.py)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${module}.py
    DESTINATION ${NVGPU_LIBS_INSTALL_DIR} COMPONENT wheel)
endforeach()

set(stubs ${CMAKE_BINARY_DIR}/stubs)
add_custom_target(NVGPUStubs ALL
  COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/cmake/write_native_stubs.py
    ${stubs}/_mlir_libs ${NVGPU_PACKAGE_DIR}/_mlir_libs
  COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/cmake/write_dialect_stubs.py
    ${stubs}/dialects ${NVGPU_PACKAGE_DIR}/dialects
    ${CMAKE_CURRENT_SOURCE_DIR}/mlir_nvgpu/dialects ${CMAKE_CURRENT_BINARY_DIR}
  VERBATIM)
add_dependencies(NVGPUStubs wheel)
install(DIRECTORY ${stubs}/ DESTINATION mlir_nvgpu COMPONENT wheel)
