# The wheel's headers: ours, and those of MLIR's core C API, all of which the library exports.

set(destination ${NVGPU_LIBS_INSTALL_DIR}/include)
install(DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} DESTINATION ${destination} COMPONENT wheel
  FILES_MATCHING PATTERN *.h)

set(headers AffineExpr AffineMap Bindings/Python/Interop BuiltinAttributes BuiltinTypes Diagnostics
  ExecutionEngine IR IntegerSet Interfaces Pass Rewrite Support)
list(TRANSFORM headers REPLACE ".+" "mlir-c/\\0.h")
foreach(header IN LISTS headers ITEMS mlir/Config/mlir-config.h)
  unset(source)
  find_file(source ${header} PATHS ${MLIR_INCLUDE_DIRS} NO_DEFAULT_PATH NO_CACHE REQUIRED)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${source} DESTINATION ${destination}/${folder} COMPONENT wheel)
endforeach()
