"""Small generated kernels that each try one form of an instruction against NumPy."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import mlir_nvgpu as nv
import numpy as np


class Probe(Protocol):
    def function(self, name: str) -> str:
        """The MLIR of a host function that launches the kernel."""

    def check(self, run: Callable[..., object], random: np.random.Generator) -> float:
        """Calls that function on random data, and returns the largest error."""


def run_probes(probes: Sequence[Probe], arch: str, device: str) -> float:
    """Compiles the probes as one module, which is faster than one by one, and checks each."""
    source = "\n".join(probe.function(f"probe_{i}") for i, probe in enumerate(probes))
    program = nv.compile(source, arch=arch, device=device)
    random = np.random.default_rng(0)
    errors = []
    for i, probe in enumerate(probes):
        try:
            errors.append(probe.check(program[f"probe_{i}"], random))
        except (AssertionError, nv.KernelError) as error:
            error.add_note(f"in {probe}")
            raise
    return max(errors)


def launcher(
    name: str,
    parameters: Mapping[str, str],
    body: str,
    *,
    threads: int,
    blocks: int = 1,
    clustered: bool = False,
    shared_bytes: int = 0,
    host: str = "",
) -> str:
    """A host function that runs `host` and launches `body`.

    The body knows its `%thread` and its `%block`, and both may use index constants such as `%c8`
    and `%c-8` without defining them. If `clustered`, the blocks make one cluster.
    """
    cluster = f"clusters(%cx, %cy, %cz) in (%nx = %c{blocks}, %ny = %c1, %nz = %c1)"
    code = f"""
      {host}
      %shared_bytes = arith.constant {shared_bytes} : i32
      gpu.launch {cluster if clustered else ""}
          blocks(%block, %by, %bz) in (%gx = %c{blocks}, %gy = %c1, %gz = %c1)
          threads(%thread, %ty, %tz) in (%sx = %c{threads}, %sy = %c1, %sz = %c1)
          dynamic_shared_memory_size %shared_bytes {{
        {body}
        gpu.terminator
      }}"""
    numbers = sorted(set(re.findall(r"%c(-?\d+)\b", code)), key=int)
    constants = "\n".join(f"%c{number} = arith.constant {number} : index" for number in numbers)
    signature = ", ".join(f"%{parameter}: {kind}" for parameter, kind in parameters.items())
    return f"func.func @{name}({signature}) {{\n{constants}{code}\nreturn\n}}\n"


def shaped(shape: Sequence[int | str], element: str) -> str:
    """What goes in the brackets of a memref or vector type: `4x2xf16`."""
    return "x".join(map(str, [*shape, element]))


def load_registers(name: str, shape: Sequence[int], element: str, row_bytes: int) -> str:
    """Defines `%name` as a vector with the bytes of this thread's row of `%name_bytes`."""
    flat = f"vector<{np.prod(shape)}x{element}>"
    return f"""
      %{name}_raw = vector.load %{name}_bytes[%thread, %c0]
          : memref<?x{row_bytes}xi8>, vector<{row_bytes}xi8>
      %{name}_flat = vector.bitcast %{name}_raw : vector<{row_bytes}xi8> to {flat}
      %{name} = vector.shape_cast %{name}_flat : {flat} to vector<{shaped(shape, element)}>"""
