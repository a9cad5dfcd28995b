"""Takes an array and a dtype of another width, and loads and stores its rows as that dtype."""

from typing import Any

import numpy as np

from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.kinds import DType
from mlir_nvgpu.lang.ops.axes.subscripts import expand_key, length_of
from mlir_nvgpu.lang.ops.memory.windows import span
from mlir_nvgpu.lang.ops.numeric.arithmetic import terms_of
from mlir_nvgpu.lang.tile import HasWholeAxes, ReadsItself, Tile

_WAY_OUT = "view the array before the call"


class Repacked(ReadsItself, HasWholeAxes):
    """An access is made to the array as it is, and `view` changes the width in registers."""

    def __init__(self, array: Any, dtype: DType) -> None:
        self._array, self.dtype = array, dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        *others, last = self._array.shape
        return *others, last * self._array.dtype.itemsize // self.dtype.itemsize

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def read(self) -> Any:
        return self._array.read().view(self.dtype)

    def _bound(self, bound: Any) -> Any:
        """The same place, in the array's own elements."""
        own, seen = self._array.dtype.itemsize, self.dtype.itemsize
        if bound is None or seen > own:
            return bound if bound is None else bound * (seen // own)
        if any(factor % (own // seen) for factor in terms_of(bound).values()):
            raise Misuse(
                f"a slice of this view must start and end at multiples of {own // seen}, as in "
                f"{own // seen} * i; or {_WAY_OUT}"
            )
        return bound // (own // seen)

    def _key(self, key: Any) -> tuple[Any, ...]:
        *others, last = expand_key(key, self.ndim)
        if not isinstance(last, slice) or last.step is not None:
            raise Misuse(
                f"the last axis of a view at another width takes a plain slice; {_WAY_OUT}"
            )
        start = self._bound(last.start)
        if isinstance(start, Tile) and (length := length_of(last)):
            return *others, span(start, self._bound(length))
        return *others, slice(start, self._bound(last.stop))

    def __getitem__(self, key: Any) -> Any:
        part = self._array[self._key(key)]
        if not isinstance(part, type(self._array)):
            return part.view(self.dtype)
        return Repacked(part, self.dtype)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._array[self._key(key)] = np.full_like(self[key], value).view(self._array.dtype)

    def __repr__(self) -> str:
        return f"<{self._array.dtype} array seen as {self.dtype}>"
