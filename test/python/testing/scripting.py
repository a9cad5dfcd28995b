"""Applies transforms with nvgpu-opt, and runs kernels on the emulator before and after."""

import re
from typing import NamedTuple

import mlir_nvgpu as nv
import numpy as np
from probes import launcher

from testing.harness import try_opt

SWIZZLE = "--nvgpu-optimize-shared-memory"
BARRIERS = "--nvgpu-insert-barriers"
REUSE = "--nvgpu-reuse-shared-memory"
REORDER = "--nvgpu-shorten-live-ranges"
ERASE = "--nvgpu-erase-schedule"
HANDLE = "!transform.any_op"

MBARRIER = "!nvgpu.mbarrier.group<memorySpace = 3>"
# Defines `%ready`, whose `%even` phase ends when 64 threads have arrived.
HANDSHAKE = f"""
  %even = arith.constant false
  %ready = nvgpu.mbarrier.create -> {MBARRIER}
  %is_first = arith.cmpi eq, %thread, %c0 : index
  nvgpu.mbarrier.init %ready[%c0], %c64, predicate = %is_first : {MBARRIER}
  gpu.barrier"""


def script(matcher, op, results=HANDLE):
    """A transform sequence that runs `op` on `%found`."""
    return f"""
      module attributes {{transform.with_named_sequence}} {{
        transform.named_sequence @__transform_main(%root: {HANDLE} {{transform.readonly}}) {{
          %found = transform.structured.match {matcher} in %root : ({HANDLE}) -> {HANDLE}
          transform.nvgpu.{op} : ({HANDLE}) -> ({results})
          transform.yield
        }}
      }}"""


ASYNC = script('ops{["func.func"]}', "create_async_groups %found")
ASYNC_PAST_L1 = script('ops{["func.func"]}', "create_async_groups %found {bypass_l1}")
TMA = script('ops{["linalg.copy"]}', "rewrite_copy_as_tma %found", results="")


def pipeline(depth, peel=False, failures="propagate"):
    """Pipelines the loops that have the attribute `staged`."""
    options = f"{{depth = {depth}{', peel_epilogue' * peel}}}"
    op = f"pipeline_shared_memory_copies failures({failures}) %found {options}"
    return script('ops{["scf.for"]} attributes {staged}', op)


class Transformed(NamedTuple):
    text: str
    diagnostics: str


def try_step(source, step):
    """A step is a flag of nvgpu-opt, or a transform sequence."""
    if step.startswith("--"):
        return try_opt(source, step)
    return try_opt(source + step, "--transform-interpreter", ERASE)


def transform(source, *steps):
    diagnostics = ""
    for step in steps:
        result = try_step(source, step)
        assert result.returncode == 0, result.stderr
        source = result.stdout
        diagnostics += "".join(re.findall(r"(?:remark|warning): .*\n", result.stderr))
    return Transformed(source, diagnostics)


def main(parameters, body, *, threads=64, rows=1, before="", host="", **launch):
    """`launcher`'s function "main", whose blocks have `rows` rows of `threads`."""
    host += f"\n%block_rows = arith.constant {rows} : index"
    source = launcher("main", parameters, body, threads=threads, host=host, **launch)
    if "shared_bytes" not in launch:
        source = source.replace("dynamic_shared_memory_size %shared_bytes", "")
    return before + source.replace("%sy = %c1", "%sy = %block_rows")


def without_barriers(source):
    assert "gpu.barrier" in source
    return source.replace("gpu.barrier", "")


def integers(*shape, dtype=np.int32, seed=0):
    """Random values. They rarely repeat, since storing what is already there is no race."""
    limit = min(1 << 20, np.iinfo(dtype).max) if np.issubdtype(dtype, np.integer) else 2048
    return np.random.default_rng([seed, *shape]).integers(1, limit, shape).astype(dtype)


class Kernel:
    """A source on the emulator, with its checks and its profile on."""

    def __init__(self, source, arch="sm_80", entry="main", **options):
        self.text = source
        self.program = nv.compile(source, arch=arch, device="emulator", profile=True, **options)
        self._function = self.program[entry]

    def __call__(self, *arguments):
        """Runs on copies of the arrays and returns them. An array given twice is copied once."""
        copies = {id(x): x.copy() for x in arguments if isinstance(x, np.ndarray)}
        self._function(*(copies.get(id(x), x) for x in arguments))
        return list(copies.values())

    @property
    def shared_bytes(self):
        [used] = self.program.resources.values()
        return used.static_shared_bytes + used.dynamic_shared_bytes

    def count(self, field, op=""):
        """A column of the latest profile, summed over the source lines that hold `op`."""
        lines = self.text.splitlines()
        [profile] = self.program.profiles
        rows = (row for row in profile.rows if row.location.file == "<source>")
        return sum(getattr(row, field) for row in rows if op in lines[row.location.line - 1])


class Comparison:
    """A kernel, and what `steps` make of it, or of `start`, a variant that cannot run yet."""

    def __init__(self, source, *steps, start=None, **options):
        self.text, self.diagnostics = transform(start or source, *steps)
        self.before, self.after = Kernel(source, **options), Kernel(self.text, **options)

    def check(self, *arguments):
        """Both leave the same bytes in every array, and write something. Returns the arrays."""
        expected, actual = self.before(*arguments), self.after(*arguments)
        for wanted, got in zip(expected, actual, strict=True):
            np.testing.assert_array_equal(got.view(np.uint8), wanted.view(np.uint8))
        inputs = {id(x): x for x in arguments if isinstance(x, np.ndarray)}.values()
        assert any(x.tobytes() != y.tobytes() for x, y in zip(inputs, actual, strict=True))
        return actual
