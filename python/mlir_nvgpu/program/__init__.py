"""Compiled modules whose host functions can be called, and PTX from other compilers."""
