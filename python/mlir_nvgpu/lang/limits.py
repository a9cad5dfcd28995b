"""How large a kernel may be. Past these, tracing or compiling would seem to hang."""

from typing import NamedTuple


class Limit(NamedTuple):
    most: int
    rule: str  # with a place for the number

    def __str__(self) -> str:
        return self.rule.format(f"{self.most:,}")


_LOOP_INSTEAD = "loop over a range, which runs on the GPU"

CALLS = Limit(64, "calls are inlined, and these are {} deep; recursion must end on a constant")
NESTING = Limit(
    128,
    "run-time control flow nests more than {} deep here, where each `elif`, `and`, `or` and early "
    "`return` is a level; use a loop, np.where, or & and |",
)
UNROLLED = Limit(16_384, "`unrolled` takes at most {} items; " + _LOOP_INSTEAD)
OPS = Limit(50_000, "the kernel has unrolled to more than {} operations; " + _LOOP_INSTEAD)
STEPS = Limit(
    500_000,
    "tracing has evaluated more than {} expressions; compute constants outside the kernel, or "
    + _LOOP_INSTEAD,
)
WHOLE_AXES = Limit(
    2048,
    "a tile that spans these whole axes would give each thread more than {} elements; give the "
    "grid more warps, or loop over slices of constant length, as in x[i : i + 1024]",
)
