"""The parts of `kernel_quality.py`, and of what `gpu_check.py` measures of the ready ops."""
