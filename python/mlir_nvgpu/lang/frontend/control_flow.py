"""Takes run-time branches and loops, and emits ops that carry the Python state they change.

`return`, `break` and `continue` set flags among the variables of their function. The flags are
carried like any other variable, and the code that follows a jump runs only while they are false.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

from mlir_nvgpu.lang import ir
from mlir_nvgpu.lang.errors import Misuse
from mlir_nvgpu.lang.frontend.state import (
    UNSET,
    Mismatch,
    Scope,
    Slot,
    Slots,
    State,
    Unusable,
    is_same,
    join,
    map_leaves,
)
from mlir_nvgpu.lang.ir.builder import Builder, Region
from mlir_nvgpu.lang.ir.scf import IterArg
from mlir_nvgpu.lang.ir.types import INDEX, Index, Value
from mlir_nvgpu.lang.kinds import PYTHON_KINDS, Kind
from mlir_nvgpu.lang.ops.loops import IterationSpace
from mlir_nvgpu.lang.ops.numeric.casts import convert, index
from mlir_nvgpu.lang.tile import RunTime, Tile, is_number, kind_of

# Each flag implies those before it: the rest of the body is skipped, the loop ends, and so does
# the function.
FLAGS = SKIP, STOP, RETURNED = "<skip>", "<stop>", "<returned>"
RESULT = "the result"
_CHOICE = "the value of this expression"
_FLAG = PYTHON_KINDS[bool]


class _Merged(NamedTuple):
    """A result of a branch, and what it is on each side."""

    sides: tuple[Any, Any]
    result: Tile


class _Carried(NamedTuple):
    """A loop-carried value: in the body, before the loop, after an iteration, and at the end."""

    argument: Tile
    initial: Any
    following: Any
    result: Tile


def _materialize(value: Any, like: Tile) -> Value[Kind]:
    return convert(0 if value is UNSET else value, like.kind).ir


class ControlFlow:
    def __init__(
        self, builder: Builder, scopes: list[Scope], on_list: Callable[[list[Any]], None]
    ) -> None:
        self._builder = builder
        self._scopes = scopes  # the calls in progress
        self._on_list = on_list  # told of each list that is copied, and so must not change

    @property
    def depth(self) -> int:
        """How many run-time branches and loops are around the code that is being traced."""
        return sum(not region.isolated for region in self._builder.regions[1:])

    def check_can_change(self, owner: Any, *, is_item: bool) -> None:
        is_carried = (
            isinstance(owner, list | dict | RunTime)
            if is_item
            else (hasattr(owner, "__dict__") and not isinstance(owner, type | ModuleType))
        )
        if self.depth and not is_carried:
            raise Misuse(
                f"run-time control flow cannot change this {type(owner).__name__}; it carries "
                "variables, lists, dicts and the attributes of ordinary objects"
            )

    def _join(
        self, state: State, slot: Slot, sides: tuple[Slots, Slots], choose: Callable[..., Tile]
    ) -> Any:
        a, b = (side.get(slot, UNSET) for side in sides)
        if is_same(a, b) or isinstance(a, Unusable):
            return a
        if isinstance(b, Unusable):
            return b
        a, b = (state.freeze(side.get(slot, UNSET), side, self._on_list) for side in sides)
        return join(a, b, choose)

    @staticmethod
    def _unusable(state: State, slot: Slot, unusable: Unusable) -> Unusable:
        """Only a variable can wait until it is read, as plain Python may read anything else."""
        if not state.is_variable(slot):
            raise unusable.error(f"the entry {slot[1]!r}")
        return unusable

    def branch(self, condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        """Runs one of two functions, and gives its result."""
        if not isinstance(condition, Tile):
            return then() if condition else otherwise()
        b, scope, state = self._builder, self._scopes[-1], State(self._scopes)
        site, regions, sides = b.site, [], []
        for run, holds in ((then, True), (otherwise, False)):
            state.write(state.start)
            with b.inside(Region(guard=(condition.ir, holds))) as region:
                scope[_CHOICE] = run()
            b.site = site
            regions.append(region)
            sides.append(state.read_checked())
        chosen: list[_Merged] = []

        def choose(first: Any, second: Any, kind: Kind) -> Tile:
            chosen.append(_Merged((first, second), Tile(b.new_value(kind))))
            return chosen[-1].result

        def has(side: Slots, flag: str) -> bool:
            return side.get(state.slot(scope, flag)) is True

        merged = {}
        for slot in sides[0] | sides[1]:
            if any(slot not in side and not has(side, SKIP) for side in sides):
                merged[slot] = Unusable("is not set on every path", site, "the paths part here")
                continue
            try:
                merged[slot] = self._join(state, slot, (sides[0], sides[1]), choose)
            except Mismatch as mismatch:
                reason = f"is {mismatch.a} on one path and {mismatch.b} on another"
                merged[slot] = self._unusable(state, slot, Unusable(reason, site, mismatch.way_out))
            # Nothing reads the variables of a function that has returned.
            is_local = slot == state.slot(scope, slot[1]) and slot[1] != RESULT
            if is_local and isinstance(merged[slot], Unusable):
                first, second = ({} if has(side, RETURNED) else side for side in sides)
                if bool(first) != bool(second):
                    with suppress(Mismatch):
                        merged[slot] = self._join(state, slot, (first, second), choose)
        self._emit_if(condition, regions, chosen)
        state.write(merged)
        if isinstance(result := scope.pop(_CHOICE), Unusable):
            raise result.error(_CHOICE)
        return result

    def _emit_if(self, condition: Tile, regions: list[Region], chosen: list[_Merged]) -> None:
        b, sides = self._builder, []
        # Straight-line host code needs no native code to run it.
        is_speculated = b.team is None and all(region.is_pure for region in regions)
        for side, region in enumerate(regions):
            with b.inside(region):
                sides.append([_materialize(each.sides[side], each.result) for each in chosen])
                if not is_speculated:
                    ir.scf.yield_(sides[-1])
        if not is_speculated:
            then, otherwise = regions
            ir.scf.if_(condition.ir, then, otherwise, [each.result.ir for each in chosen])
            return
        for region in regions:
            b.speculate(region)
        for each, first, second in zip(chosen, *sides, strict=True):
            each.result.ir = ir.arith.select(condition.ir, first, second)

    def loop(
        self, space: IterationSpace | None, assigned: Iterable[str], body: Callable[[Any], None]
    ) -> None:
        """Runs `body` for each item of `space`, or for ever, until it sets the flag to stop.

        The body is traced again until all that it changes is carried, with a settled kind.
        """
        b, scope, state = self._builder, self._scopes[-1], State(self._scopes)
        site, number = b.site, b.new_value(INDEX)
        flags = [state.slot(scope, flag) for flag in FLAGS]
        entry, carried, is_settled = dict(state.start), set(), False

        def carry(before: Any, after: Any, kind: Kind) -> Tile:
            nonlocal is_settled
            if isinstance(before, Tile) and before.ir.id in carried and before.kind == kind:
                return before
            is_settled = False
            argument = b.new_value(kind)
            carried.add(argument.id)
            return Tile(argument)

        for slot in (state.slot(scope, name) for name in assigned):
            if is_number(entry.get(slot)):
                entry[slot] = carry(None, None, kind_of(entry[slot]))
        while not is_settled:
            is_settled = True
            state.write(entry)
            with b.inside(Region(is_loop=True)) as region:
                body(space and space.item(space.variable(number)))
                b.site = site
                if space and space.end_iteration:
                    if scope[STOP] is not False:
                        raise Misuse("copies are under way, so this loop cannot break or return")
                    space.end_iteration()
            end = state.read_checked()
            for slot, before in entry.items():
                if slot in flags:
                    continue
                try:
                    entry[slot] = self._join(state, slot, (entry, end), carry)
                    if slot not in end:
                        entry[slot] = Unusable("is deleted in a loop", site, "the loop is here")
                except Mismatch as mismatch:
                    reason = f"is {mismatch.a} before an iteration and {mismatch.b} after it"
                    entry[slot] = self._unusable(
                        state, slot, Unusable(reason, site, mismatch.way_out)
                    )
                if type(entry[slot]) is not type(before):
                    is_settled = False

        rows: list[_Carried] = []

        def collect(argument: Any, first: Any, following: Any) -> Any:
            if not (isinstance(argument, Tile) and argument.ir.id in carried):
                return argument
            rows.append(_Carried(argument, first, following, Tile(b.new_value(argument.kind))))
            return first if is_same(argument, following) else rows[-1].result

        unset = Unusable("is set only inside a loop", site, "give it a value before this loop")
        final = dict.fromkeys(end, unset) | entry
        for slot, value in entry.items():
            if slot in flags[1:] and end[slot] is not False:
                final[slot] = collect(carry(None, None, _FLAG), False, end[slot])
            elif value is not state.start[slot] and not isinstance(value, Unusable):
                ends = (state.freeze(s[slot], s, self._on_list) for s in (state.start, end))
                final[slot] = map_leaves(collect, value, *ends)
        stop = next((row.argument for row in rows if row.result is final[flags[1]]), None)
        self._emit_loop(space, number, region, rows, stop)
        state.write(final)

    def _emit_loop(
        self,
        space: IterationSpace | None,
        number: Value[Index],
        region: Region,
        rows: list[_Carried],
        stop: Tile | None,
    ) -> None:
        b = self._builder
        carried = [
            IterArg(row.argument.ir, _materialize(row.initial, row.argument), row.result.ir)
            for row in rows
        ]
        bounds = space or IterationSpace(0, 0, 0)
        start, limit, step = index(bounds.start), index(bounds.stop), index(bounds.step)

        def following() -> list[Value[Kind]]:
            return [_materialize(row.following, row.argument) for row in rows]

        if stop is None:
            if not space:
                raise Misuse("this loop never ends: it has no break or return that can be reached")
            with b.inside(region):
                ir.scf.yield_(following())
            ir.scf.for_(number, start, limit, step, carried, region)
            return
        carried.insert(0, IterArg(number, start, b.new_value(INDEX)))
        with b.inside(Region()) as test:
            goes_on: Any = stop == 0
            if space:
                goes_on &= Tile(ir.arith.is_index_below(number, limit))
            ir.scf.condition(goes_on.ir, [each.argument for each in carried])
        with b.inside(region):
            ir.scf.yield_([ir.arith.add_indices(number, step), *following()])
        ir.scf.while_(carried, test, region)

    def isolate(self, what: str, body: Callable[[], None]) -> None:
        """Runs code whose values cannot leave it. A `return` ends only that code."""
        scope, state, site = self._scopes[-1], State(self._scopes), self._builder.site
        body()
        self._builder.site = site
        for name in (*FLAGS, RESULT):
            scope[name] = state.start[state.slot(scope, name)]
        lost = Unusable(f"is set inside a {what}, and cannot leave it", site, f"the {what} is here")
        slots = state.read_checked()
        for slot, value in slots.items():
            if slot not in state.start or not is_same(value, state.start[slot]):
                slots[slot] = self._unusable(state, slot, lost)
        state.write(slots)
