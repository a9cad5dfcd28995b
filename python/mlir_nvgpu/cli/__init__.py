"""The commands `nvgpu-opt`, `nvgpu-compile` and `nvgpu-run`."""
