cmake_minimum_required(VERSION 3.26)
project(mlir-nvgpu LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Where the package's native files are built, and where they go in the wheel.
set(NVGPU_PACKAGE_DIR ${CMAKE_BINARY_DIR}/package/mlir_nvgpu)
set(NVGPU_LIBS_INSTALL_DIR mlir_nvgpu/_mlir_libs)

include(cmake/FindMLIR22.cmake)
include(cmake/StaticLLVM.cmake)
include(cmake/OlderSystems.cmake)

include_directories(include ${CMAKE_BINARY_DIR}/include)
add_link_options(LINKER:--as-needed,--gc-sections)

add_subdirectory(include/mlir-nvgpu)
add_subdirectory(include/mlir-nvgpu-c)
add_subdirectory(lib)
add_subdirectory(tools/nvgpu-opt)
add_subdirectory(python)
