add_executable(nvgpu-opt nvgpu-opt.cpp)
target_link_libraries(nvgpu-opt PRIVATE NVGPUCompiler)
set_target_properties(nvgpu-opt PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${NVGPU_PACKAGE_DIR}/_mlir_libs INSTALL_RPATH $ORIGIN)
install(TARGETS nvgpu-opt RUNTIME DESTINATION ${NVGPU_LIBS_INSTALL_DIR} COMPONENT wheel)
