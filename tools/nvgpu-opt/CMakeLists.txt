add_executable(nvgpu-opt nvgpu-opt.cpp)
target_link_libraries(nvgpu-opt PRIVATE ${CMAKE_DL_LIBS})

# Where packages lie from the folder of commands: in an environment or a user's home, on Fedora, on
# Debian, and under `pip install --target`.
find_package(Python REQUIRED COMPONENTS Interpreter)
set(python python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR})
set(folders
  lib/${python}/site-packages lib64/${python}/site-packages lib/${python}/dist-packages .)
list(TRANSFORM folders REPLACE "(.+)" "$ORIGIN/../\\1/${NVGPU_LIBS_INSTALL_DIR}")
set_target_properties(nvgpu-opt PROPERTIES INSTALL_RPATH "${folders}")
install(TARGETS nvgpu-opt RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
