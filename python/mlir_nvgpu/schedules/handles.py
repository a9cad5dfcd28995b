"""Handles to payload ops. Each method adds one op to the script's transform sequence.

A step moves its handle on to what the step made, and returns the handle, so steps can be chained
or written one to a line. The ops are described in docs/passes.md.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Self

from mlir_nvgpu import ir
from mlir_nvgpu.compiler.operations import descendants
from mlir_nvgpu.compiler.targets import Target, first_with
from mlir_nvgpu.errors import CompileError
from mlir_nvgpu.isolation import isolated
from mlir_nvgpu.schedules.locations import locate_in_script
from mlir_nvgpu.schedules.problem import Problem, read_problem

# Runs the sequence so far on a copy of the payload, and reads each op of a handle with a function.
Preview = Callable[[ir.Value, Callable[[ir.Operation], Any]], list[Any]]
Option = int | bool | str | Sequence[int] | None


class Handle:
    """Any payload ops. `value` is the handle as upstream's transform ops take it."""

    def __init__(self, value: ir.Value, target: Target) -> None:
        self.value = value
        self.target = target

    def match(self, *names: str) -> "Handle":
        """The ops inside that have one of `names`, such as "scf.for"."""
        ops = ir.ArrayAttr.get([ir.StringAttr.get(name) for name in names])
        return Handle(self._make("structured.match", ops=ops), self.target)

    def apply(self, step: Callable[..., Any], *arguments: object, **options: object) -> Self:
        """Calls upstream's `step(value, ...)`, and moves on to its first result, if it has one."""
        made = step(self.value, *arguments, **options)
        if isinstance(made, ir.OpView | ir.Operation):
            made = made.results
        results = [made] if isinstance(made, ir.Value) else list(made or ())
        self.value = results[0] if results else self.value
        return self

    def apply_registered_pass(self, name: str) -> Self:
        self.value = self._make("apply_registered_pass", pass_name=name)
        return self

    def print(self, title: str | None = None) -> Self:
        """Shows the ops on standard output when the script gets here."""
        self._add("print", 0, name=title)
        return self

    def create_async_groups(self, *, bypass_l1: bool = False) -> Self:
        return self._step("create_async_groups", bypass_l1=bypass_l1)

    def pipeline_shared_memory_copies(self, depth: int, *, peel_epilogue: bool = False) -> Self:
        """A loop that cannot be pipelined is an error."""
        propagate = ir.IntegerAttr.get(ir.IntegerType.get_signless(32), 1)
        options = {"peel_epilogue": peel_epilogue, "failure_propagation_mode": propagate}
        return self._step("pipeline_shared_memory_copies", depth=depth, **options)

    def rewrite_copy_as_tma(self) -> None:
        self._require("tma", "rewrite_copy_as_tma", "use create_async_groups")
        self._add("nvgpu.rewrite_copy_as_tma", 0)

    def rewrite_matmul_as_mma_sync(
        self, *, shape: Sequence[int] | None = None, tf32: bool = False
    ) -> None:
        arch = self.target.arch
        self._add("nvgpu.rewrite_matmul_as_mma_sync", 0, arch=arch, shape=shape, tf32=tf32)

    def rewrite_matmul_as_wgmma(self, *, tf32: bool = False) -> None:
        self._require("wgmma", "rewrite_matmul_as_wgmma", "use rewrite_matmul_as_mma_sync")
        self._add("nvgpu.rewrite_matmul_as_wgmma", 0, tf32=tf32)

    def _require(self, feature: str, step: str, way_out: str) -> None:
        """Lowering would refuse the result too, but without the script's line."""
        if not self.target.has(feature):
            arch = first_with(feature)
            message = f"{step} needs {arch}, but the target is {self.target.arch}; {way_out}"
            locate_in_script(self._add("print", 0), step).emit_error(message)
            raise CompileError(message)

    def _step(self, name: str, /, **options: Option | ir.Attribute) -> Self:
        self.value = self._make(f"nvgpu.{name}", **options)
        return self

    def _make(self, name: str, /, **options: Option | ir.Attribute) -> ir.Value:
        with isolated():
            return self._add(name, 1, **options).result

    def _add(self, name: str, results: int, /, **options: Option | ir.Attribute) -> ir.Operation:
        # By name, since importing the generated builders takes longer than running a script.
        attributes = {
            key: _attribute(key, value)
            for key, value in options.items()
            if value is not None and value is not False
        }
        with isolated():
            types = [ir.Type.parse("!transform.any_op")] * results
            return ir.Operation.create(f"transform.{name}", types, [self.value], attributes)


class Contraction(Handle):
    """One matmul, batched matmul or generic of that shape, whatever the steps have made of it."""

    def __init__(
        self,
        value: ir.Value,
        target: Target,
        problem: Problem,
        location: ir.Location,
        preview: Preview,
    ) -> None:
        super().__init__(value, target)
        self.problem, self._location, self._preview = problem, location, preview

    def stored_bits(self) -> list[int]:
        """The width of the elements of each result of its kernel, after `keep_in_registers`."""
        return [bits for each in self._preview(self.value, _stored_bits) for bits in each]

    def swap_operands(self) -> Self:
        """Computes `B.T @ A.T`, so that few rows of A become wgmma's columns.

        M and N change places in the later steps, and in `problem`.
        """
        self.problem = self.problem.swapped()
        return self._step("swap_operands")

    def tile_result(self, m: int, n: int) -> Self:
        """Cuts the result into tiles of `m` by `n`."""
        return self._step("tile_result", m=m, n=n)

    def fuse_elementwise(self) -> Self:
        """Moves the fill before, and the elementwise ops after, into the tiles."""
        return self._step("fuse_elementwise")

    def tile_reduction(self, k: int) -> Self:
        """Sums in steps of `k`."""
        return self._step("tile_reduction", k=k)

    def map_to_blocks(self, warps: int, *, band: int = 1) -> Self:
        """Runs each tile in a block. Blocks go down `band` rows of tiles before they move right."""
        return self._step("map_to_blocks", warps=warps, band=band)

    def keep_in_registers(self, *, narrow_sums: bool = False) -> Self:
        """Keeps the sums in registers: in f32 for 16-bit floats, unless `narrow_sums`."""
        return self._step("keep_in_registers", narrow_sums=narrow_sums)

    def split_reduction(self, blocks: int) -> Self:
        """Shares K out so that about `blocks` blocks run. A second kernel adds the parts."""
        return self._step("split_reduction", blocks=blocks)

    def split_in_cluster(self, blocks: int) -> Self:
        """Split-K in one launch: a cluster of `blocks` shares K, and adds up in shared memory."""
        self._require("clusters", "split_in_cluster", "use split_reduction")
        return self._step("split_in_cluster", blocks=blocks)

    def stream_k(self, blocks: int) -> Self:
        """Launches `blocks` persistent blocks, which share the last wave's steps of K evenly."""
        return self._step("stream_k", blocks=blocks)

    def promote_to_shared(self) -> Self:
        """Passes A and B through a ring of swizzled tiles in shared memory."""
        return self._size_ring("promote_to_shared")

    def copy_with_tma(self) -> Self:
        self._require("tma", "copy_with_tma", "use copy_with_cp_async")
        return self._step("copy_with_tma")

    def copy_with_cp_async(self) -> Self:
        self._require("cp_async", "copy_with_cp_async", "leave it out, and registers fill the ring")
        return self._step("copy_with_cp_async")

    def pipeline_ring(self, stages: int) -> Self:
        """Gives the ring `stages` slots, and fills them ahead of their use."""
        return self._size_ring("pipeline_ring", stages=stages)

    def specialize_warps(self, *, budget_registers: bool = False) -> Self:
        """Adds a warpgroup that fills the ring, and may give its registers to the others."""
        self._require("tma", "specialize_warps", "leave it out")
        if budget_registers:
            self._require("register_budgets", "specialize_warps", "leave budget_registers out")
        return self._step("specialize_warps", budget_registers=budget_registers)

    def share_in_cluster(self, blocks: int = 2) -> Self:
        """Lets `blocks` tiles in a column load their B once, with TMA's multicast."""
        return self._step("share_in_cluster", blocks=blocks)

    def make_persistent(self, blocks: int) -> Self:
        """Launches at most `blocks` blocks, which loop over the tiles."""
        return self._step("make_persistent", blocks=blocks)

    def take_turns(self) -> Self:
        """Adds a second team of consumers, which multiplies while the first stores."""
        return self._step("take_turns")

    def prefetch_ring(self, fills: int) -> Self:
        """Starts each block by bringing its first `fills` steps of K into L2."""
        return self._step("prefetch_ring", fills=fills)

    def load_with_tma(self) -> Self:
        """Lets the producer bring the epilogue's matrices, such as a residual, ahead of use."""
        return self._step("load_with_tma")

    def store_with_tma(self) -> Self:
        """Stores the results through shared memory, in the background."""
        self._require("tma", "store_with_tma", "leave it out")
        return self._step("store_with_tma")

    def use_mma_sync(self, *, shape: Sequence[int] | None = None, tf32: bool = False) -> Self:
        """`shape` is the instruction's M, N and K. f32 runs as tf32x3, unless `tf32`."""
        return self._step("use_mma_sync", arch=self.target.arch, shape=shape, tf32=tf32)

    def use_wgmma(self, *, tf32: bool = False, add_in_f32: bool = False) -> Self:
        """f32 runs as tf32x3, unless `tf32`. `add_in_f32` keeps long sums of fp8 accurate."""
        self._require("wgmma", "use_wgmma", "take use_mma_sync")
        return self._step("use_wgmma", tf32=tf32, add_in_f32=add_in_f32)

    def split_operands(self, *, bf16: bool = False) -> Self:
        """Splits f32 for tf32x3 once, in kernels of their own. `bf16` is for the small products."""
        return self._step("split_operands", bf16=bf16)

    def _size_ring(self, name: str, /, **options: Option) -> Self:
        """Shared memory runs out only in the lowering, whose error finds this step by location."""
        with isolated():
            op = self._step(name, **options).value.owner
        op.location = ir.Location.fused([locate_in_script(op, name), self._location])
        return self


class Payload(Handle):
    """The module that a script schedules."""

    def __init__(self, value: ir.Value, target: Target, preview: Preview) -> None:
        super().__init__(value, target)
        self._preview = preview

    def bufferize(self) -> Self:
        """Turns tensors into memrefs, which the steps on contractions need."""
        self._add("nvgpu.bufferize", 0)
        return self

    def match_contractions(self) -> list[Contraction]:
        """The contractions that the payload has after the steps so far, in their order."""
        found = Handle(self._make("nvgpu.match_contractions"), self.target)
        problems = self._preview(found.value, lambda op: (read_problem(op), op.location))
        values = [found.value]
        if len(problems) > 1:
            with isolated():
                values = list(found._add("split_handle", len(problems)).results)
        return [
            Contraction(value, self.target, problem, location, self._preview)
            for value, (problem, location) in zip(values, problems, strict=False)
        ]

    def offload(self) -> Self:
        """Gives each linalg op that is still on the host a plain kernel."""
        self._add("nvgpu.offload", 0)
        return self

    def launch_early(self) -> Self:
        """Lets each kernel set itself up while the one before it still runs."""
        self._require("dependent_launch", "launch_early", "leave it out")
        self._add("nvgpu.launch_early", 0)
        return self


def _stored_bits(op: ir.Operation) -> list[int]:
    while op.name != "gpu.launch" and op.parent is not None:
        op = op.parent
    tiles = (each.operands[0] for each in descendants(op) if each.name == "nvgpu.tile.store")
    return [getattr(tile.type.element_type, "width", 64) for tile in tiles]


def _attribute(name: str, value: Any) -> ir.Attribute:
    if isinstance(value, ir.Attribute):
        return value
    if value is True:
        return ir.UnitAttr.get()
    if isinstance(value, str):
        return ir.StringAttr.get(value)
    try:
        if isinstance(value, Sequence):
            return ir.DenseI64ArrayAttr.get([operator.index(each) for each in value])
        return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), operator.index(value))
    except TypeError:
        raise TypeError(f"{name} is {value!r}, but a step takes whole numbers") from None
