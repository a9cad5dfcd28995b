"""Where kernels run: the interface, the choice of a device, the emulator and CUDA."""
