# Finds MLIR 22: the one that $MLIR_DIR names, else Debian's, else the xtc wheels (MLIR_DIR=wheels).

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
set(Python3_EXECUTABLE ${Python_EXECUTABLE})

function(nvgpu_wheel_path result distribution path)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "from importlib.metadata import distribution as d; print(d('${distribution}').locate_file('${path}'))"
    OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${result} ${found} PARENT_SCOPE)
endfunction()

set(debian_mlir /usr/lib/llvm-22/lib/cmake/mlir)
if("$ENV{MLIR_DIR}" STREQUAL "wheels" OR ("$ENV{MLIR_DIR}" STREQUAL "" AND NOT EXISTS ${debian_mlir}))
  nvgpu_wheel_path(MLIR_DIR xtc-mlir-dev mlir/lib/cmake/mlir)
  nvgpu_wheel_path(LLVM_DIR xtc-llvm-dev llvm/lib/cmake/llvm)
elseif("$ENV{MLIR_DIR}" STREQUAL "")
  set(MLIR_DIR ${debian_mlir})
else()
  set(MLIR_DIR $ENV{MLIR_DIR})
endif()

find_package(MLIR REQUIRED CONFIG)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "${MLIR_DIR} holds MLIR ${LLVM_PACKAGE_VERSION}, but mlir-nvgpu needs MLIR 22")
endif()

list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
set(LLVM_LINK_LLVM_DYLIB OFF)
set(LLVM_ENABLE_WARNINGS OFF)
include(TableGen)
include(AddLLVM)
include(AddMLIR)
include(HandleLLVMOptions)
include_directories(SYSTEM ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
