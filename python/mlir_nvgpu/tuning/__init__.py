"""The tuner of ops and kernels: trials, their timing, and the winners that it keeps."""
