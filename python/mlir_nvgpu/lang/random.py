"""Counter-based random numbers: Philox 4x32 with ten rounds, by Salmon, Moraes, Dror and Shaw.

Outside a kernel, these functions give the same numbers for NumPy arrays.
"""

from typing import Any

import numpy as np

_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_ROUNDS = 10


def _cast(value: Any, dtype: Any) -> Any:
    """Wraps round. Constants and NumPy arrays stay what they are."""
    return (np.uint64(value % 2**64) if isinstance(value, int) else value).astype(dtype)


def _halves(value: Any) -> tuple[Any, Any]:
    wide = _cast(value, np.uint64)
    return _cast(wide, np.uint32), _cast(wide >> 32, np.uint32)


def philox(seed: Any, counter: Any, stream: Any = 0) -> tuple[Any, Any, Any, Any]:
    """Four random uint32 for each counter. All three arguments are integers of 64 bits."""
    keys = _halves(seed)
    a, b, c, d = *_halves(counter), *_halves(stream)
    for _ in range(_ROUNDS):
        low_a, high_a = _halves(_cast(a, np.uint64) * _MULTIPLIERS[0])
        low_c, high_c = _halves(_cast(c, np.uint64) * _MULTIPLIERS[1])
        a, b, c, d = high_c ^ b ^ keys[0], low_c, high_a ^ d ^ keys[1], low_a
        keys = np.add(keys[0], _KEY_STEPS[0]), np.add(keys[1], _KEY_STEPS[1])
    return a, b, c, d


def to_uniform(bits: Any) -> Any:
    """The upper 24 bits of a uint32, as a float32 from 0 up to but not including 1."""
    return _cast(bits >> 8, np.float32) * 2.0**-24


def uniform(seed: Any, counter: Any, stream: Any = 0) -> Any:
    """A float32 from 0 up to but not including 1, for each counter."""
    return to_uniform(philox(seed, counter, stream)[0])


def normal(seed: Any, counter: Any, stream: Any = 0) -> Any:
    """A float32 of mean 0 and variance 1, for each counter."""
    radius, angle, _, _ = map(to_uniform, philox(seed, counter, stream))
    return np.sqrt(-2.0 * np.log(1.0 - radius)) * np.cos(2 * np.pi * angle)
