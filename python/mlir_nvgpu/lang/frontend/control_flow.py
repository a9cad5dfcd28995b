"""Run-time branches and loops, as `scf` ops that carry whatever Python state they change.

`return`, `break` and `continue` set flags among the variables of their function. The flags are
carried like any other variable, and the code that follows a jump runs only while they are false.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from types import ModuleType
from typing import Any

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
from mlir_nvgpu.lang.ir.builder import Builder, Misuse, Region
from mlir_nvgpu.lang.kinds import PYTHON_KINDS, Kind
from mlir_nvgpu.lang.ops.arithmetic import where
from mlir_nvgpu.lang.ops.casts import convert, index
from mlir_nvgpu.lang.ops.loops import Counter
from mlir_nvgpu.lang.tile import RunTime, Tile, is_number, kind_of

# Each flag implies those before it: the rest of the body is skipped, the loop ends, and so does
# the function.
FLAGS = SKIP, STOP, RETURNED = "<skip>", "<stop>", "<returned>"
RESULT = "the result"
_CHOICE = "the value of this expression"
_FLAG = PYTHON_KINDS[bool]
_ONE_TYPE = "it must keep one dtype and shape through this; use astype, or another name"


def _materialize(value: Any, kind: Kind) -> str:
    return convert(0 if value is UNSET else value, kind).name


def _names(tiles: Iterable[Tile]) -> str:
    return ", ".join(tile.name for tile in tiles)


def _types(tiles: Iterable[Tile]) -> str:
    return ", ".join(tile.kind.ir for tile in tiles)


class Control:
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

    def _yield(self, region: Region, values: list[Any], like: list[Tile]) -> None:
        with self._builder.inside(region):
            names = [_materialize(v, tile.kind) for v, tile in zip(values, like, strict=True)]
            self._builder.emit(f"scf.yield {', '.join(names)} : {_types(like)}".rstrip(": "))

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
            with b.inside(Region(guard=(condition.name, holds))) as region:
                scope[_CHOICE] = run()
            b.site = site
            regions.append(region)
            sides.append(state.read_checked())
        chosen: list[tuple[Any, Any, Tile]] = []

        def choose(first: Any, second: Any, kind: Kind) -> Tile:
            chosen.append((first, second, Tile(b.fresh(), kind)))
            return chosen[-1][2]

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
                merged[slot] = self._unusable(state, slot, Unusable(reason, site, _ONE_TYPE))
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

    def _emit_if(
        self, condition: Tile, regions: list[Region], chosen: list[tuple[Any, Any, Tile]]
    ) -> None:
        b, results = self._builder, [tile for _, _, tile in chosen]
        if b.team is None and all(region.is_pure for region in regions):
            # Straight-line host code needs no native code to run it.
            sides = []
            for side, region in enumerate(regions):
                with b.inside(region):
                    sides.append([_materialize(each[side], each[2].kind) for each in chosen])
                b.regions[-1].lines += region.lines
                b.regions[-1].computed.update({name: name for name in region.computed.values()})
            for *names, tile in zip(*sides, results, strict=True):
                tile.name = where(condition, *(Tile(name, tile.kind) for name in names)).name
            return
        for side, region in enumerate(regions):
            self._yield(region, [choice[side] for choice in chosen], results)
        head = f"scf.if {condition.name}"
        if results:
            head = f"{_names(results)} = {head} -> ({_types(results)})"
        b.emit(f"{head} {regions[0].text()} else {regions[1].text()}")

    def loop(
        self, counter: Counter | None, assigned: Iterable[str], body: Callable[[Any], None]
    ) -> None:
        """Runs `body` for each item of `counter`, or for ever, until it sets the flag to stop.

        The body is traced again until all that it changes is carried, with a settled kind.
        """
        b, scope, state = self._builder, self._scopes[-1], State(self._scopes)
        site, number = b.site, b.fresh()
        flags = [state.slot(scope, flag) for flag in FLAGS]
        entry, carried, is_settled = dict(state.start), set(), False

        def carry(before: Any, after: Any, kind: Kind) -> Tile:
            nonlocal is_settled
            if isinstance(before, Tile) and before.name in carried and before.kind == kind:
                return before
            is_settled = False
            carried.add(name := b.fresh())
            return Tile(name, kind)

        for slot in (state.slot(scope, name) for name in assigned):
            if is_number(entry.get(slot)):
                entry[slot] = carry(None, None, kind_of(entry[slot]))
        while not is_settled:
            is_settled = True
            state.write(entry)
            with b.inside(Region(is_loop=True)) as region:
                body(counter and counter.item(counter.variable(number)))
                b.site = site
                if counter and counter.finish:
                    if scope[STOP] is not False:
                        raise Misuse("copies are under way, so this loop cannot break or return")
                    counter.finish()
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
                    entry[slot] = self._unusable(state, slot, Unusable(reason, site, _ONE_TYPE))
                if type(entry[slot]) is not type(before):
                    is_settled = False

        rows: list[tuple[Tile, Any, Any, Tile]] = []  # argument, first value, next value, result

        def collect(argument: Any, first: Any, following: Any) -> Any:
            if not (isinstance(argument, Tile) and argument.name in carried):
                return argument
            rows.append((argument, first, following, Tile(b.fresh(), argument.kind)))
            return first if is_same(argument, following) else rows[-1][3]

        unset = Unusable("is set only inside a loop", site, "give it a value before this loop")
        final = dict.fromkeys(end, unset) | entry
        for slot, value in entry.items():
            if slot in flags[1:] and end[slot] is not False:
                final[slot] = collect(carry(None, None, _FLAG), False, end[slot])
            elif value is not state.start[slot] and not isinstance(value, Unusable):
                ends = (state.freeze(s[slot], s, self._on_list) for s in (state.start, end))
                final[slot] = map_leaves(collect, value, *ends)
        stop = next((row[0] for row in rows if row[3] is final[flags[1]]), None)
        self._emit_loop(counter, number, region, rows, stop)
        state.write(final)

    def _emit_loop(
        self,
        counter: Counter | None,
        number: str,
        region: Region,
        rows: list[tuple[Tile, Any, Any, Tile]],
        stop: Tile | None,
    ) -> None:
        b = self._builder
        arguments, results = [row[0] for row in rows], [row[3] for row in rows]
        firsts = [f"{tile.name} = {_materialize(first, tile.kind)}" for tile, first, _, _ in rows]
        bounds = counter or Counter(0, 0, 0)
        start, limit, step = index(bounds.start), index(bounds.stop), index(bounds.step)
        if counter and stop is None:
            self._yield(region, [row[2] for row in rows], arguments)
            head = f"scf.for {number} = {start} to {limit} step {step}"
            if rows:
                head = f"{_names(results)} = {head} iter_args({', '.join(firsts)})"
                head += f" -> ({_types(results)})"
            b.emit(f"{head} {region.text()}")
            return
        if not counter and stop is None:
            raise Misuse("this loop never ends: it has no break or return that can be reached")
        # Both regions use the same names for their arguments.
        names = ", ".join([number, _names(arguments)])
        types = ", ".join(["index", _types(arguments)])
        with b.inside(Region()) as test:
            goes_on: Any = stop == 0
            if counter:
                goes_on &= Tile(b.pure(f"arith.cmpi slt, {number}, {limit} : index"), _FLAG)
            b.emit(f"scf.condition({goes_on.name}) {names} : {types}")
        with b.inside(region):
            following = [b.pure(f"arith.addi {number}, {step} : index")]
            following += [_materialize(value, tile.kind) for tile, _, value, _ in rows]
            b.emit(f"scf.yield {', '.join(following)} : {types}")
        typed = [f"{number}: index", *(f"{tile.name}: {tile.kind.ir}" for tile in arguments)]
        b.emit(
            f"{b.fresh()}, {_names(results)} = scf.while ({number} = {start}, {', '.join(firsts)})"
            f" : ({types}) -> ({types}) {test.text()} do {region.text(', '.join(typed))}"
        )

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
