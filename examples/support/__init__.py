"""What the examples share: comparing with NumPy, and reporting."""

from collections.abc import Callable
from typing import Any

import mlir_nvgpu as nv
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# A case runs on the named device. It returns its largest error, or raises AssertionError.
Case = Callable[[str], float]


def compare(actual: Array, expected: Array, *, rtol: float = 0.0, atol: float = 0.0) -> float:
    """The largest difference between two arrays, which must agree within the tolerances."""
    if actual.dtype.kind in "iu":
        # Not through float64, which cannot tell large 64-bit integers apart.
        np.testing.assert_array_equal(actual, expected)
    got, wanted = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_allclose(got, wanted, rtol=rtol, atol=atol)
    finite = np.isfinite(wanted)
    return float(np.abs(got[finite] - wanted[finite]).max(initial=0.0))


def report(title: str, program: nv.Program, error: float) -> None:
    print(f"{title}, compiled for {program.arch}")
    print(f"  device:  {program.device}")
    print(f"  error:   at most {error:.3g} from NumPy's float64 answer")
    for name, resources in program.resources.items():
        print(f"  kernel:  {name}: {resources}")
