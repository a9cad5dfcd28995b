"""`ops.attention` (fused multi-head attention): its checks, kernels and configurations."""
