"""`ops.matmul`: its checks, and its payload for the default schedule."""
