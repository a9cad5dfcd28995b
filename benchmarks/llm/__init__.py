"""Kernels of LLM training and inference, as a user would write them, beside Triton's."""
