"""Reads the Python source of a kernel and runs it on run-time values, which gives its IR."""
