"""Keeps a user's casters, op classes and operators away from the package's own Python.

The bindings have one table of each for the whole process. While a thread is isolated it sees none
of them: values have their plain operators, and every op is a plain `OpView`, without accessors.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from mlir_nvgpu._mlir_libs import _nvgpu


@contextmanager
def isolated(is_isolated: bool = True) -> Iterator[None]:
    """`isolated(False)` is for calling back into a user's code."""
    before = _nvgpu.set_isolated(is_isolated)
    try:
        yield
    finally:
        _nvgpu.set_isolated(before)
