"""Where kernels run, and what a launch is made of: arrays, tensor maps and plans."""
