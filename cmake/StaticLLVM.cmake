# Imported MLIR archives name the shared libraries of LLVM and MLIR, which a wheel cannot ship.
# Point them at LLVM's archives; lib/CMakeLists.txt lists MLIR's.

llvm_map_components_to_libnames(llvm_archives
  NVPTX nativecodegen ${LLVM_NATIVE_ARCH}AsmParser Passes Linker IRReader BitWriter OrcJIT
  FrontendOpenMP Coroutines)
add_library(StaticLLVM INTERFACE)
target_link_libraries(StaticLLVM INTERFACE ${llvm_archives})

foreach(target IN LISTS MLIR_EXPORTED_TARGETS)
  if(TARGET ${target})
    get_target_property(dependencies ${target} INTERFACE_LINK_LIBRARIES)
    if(dependencies)
      list(TRANSFORM dependencies REPLACE "^(LLVM|.<LINK_ONLY:LLVM>)$" StaticLLVM)
      list(REMOVE_ITEM dependencies MLIR)
      set_property(TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES ${dependencies})
    endif()
  endif()
endforeach()
