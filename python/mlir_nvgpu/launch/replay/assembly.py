"""Turns a tape into what python/ext/Launch/Replay.cpp reads: numbered words, and steps on them.

The steps are sorted into three phases, by their stages. The first depends only on sizes and
strides, so it runs once for each set of them, and what it leaves for the others is kept. The second
checks addresses and numbers, and makes the results. Only the third queues work.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from mlir_nvgpu._mlir_libs import _launch
from mlir_nvgpu.devices.cuda.device import CudaQueue
from mlir_nvgpu.devices.cuda.driver import entry_point, failure
from mlir_nvgpu.devices.tensor_map import TENSOR_MAP_BYTES
from mlir_nvgpu.symbolic.symbols import OPERATIONS, Stage, Step, Tape

_CODES: dict[str, int] = OPERATIONS | _launch.STEPS
_PURE = {*OPERATIONS, "exact_addi", "exact_subi", "exact_muli", "call_for_word"}
_CALLS = {"expect_answer", "call_for_word", "call_for_object"}
_NESTED = {*_CALLS, "launch"}  # with tuples among their operands
_WIDTHS = {f"{kind}{bits}": bits for kind in "if" for bits in (1, 8, 16, 32, 64)}
_TENSOR_MAP_WORDS = TENSOR_MAP_BYTES // 8


class Inputs(NamedTuple):
    """The names of what the native code reads from a call's arguments, in its order."""

    varying: list[str]  # addresses and numbers
    layout: list[str]  # sizes and strides
    objects: list[str]  # the arguments themselves


class Target(NamedTuple):
    """Where the work goes. A replay borrows these, so each must be held here."""

    context: int
    stream: int | None
    take: Callable[[int], int]
    give: Callable[[int], None]
    entry_point: Callable[[str], int] = entry_point
    failure: Callable[[str, int], Exception] = failure


class Assembly:
    """`returned` is None, a name or a tuple of names."""

    def __init__(self, tape: Tape, inputs: Inputs, returned: Any, queue: CudaQueue) -> None:
        memory = queue.temporaries
        self.target = Target(int(queue.device.context), queue.stream, memory.take, memory.give)
        self.calls: list[tuple[Callable[..., Any], object, Any]] = []
        self.tensor_maps: list[list[int]] = []
        self.launches: list[tuple[int, int, list[int], list[int]]] = []
        self._launched: list[tuple[Any, Any]] = []  # each function, and the driver's settings
        modules = self._modules = set[Any]()
        self.on_capture = lambda: [module.keep() for module in modules]

        steps, kept = _needed(tape.steps)
        self.words: list[int] = []
        self._slots: dict[int | str, int] = {}  # of names and constants; an object's is negative
        self.object_count = 1  # the first is None
        for name in inputs.objects:
            self._new_object(name)
        for number in (*inputs.varying, *inputs.layout, *kept):
            self._slot(number)
        self.kept_words = len(self.words)

        phases: list[list[tuple[int, ...]]] = [[] for _ in Stage]
        for op, result, operands, stage, details in steps:
            phases[stage].append(self._encode(op, result, operands, details))
        self.layout_steps, self.check_steps, self.queue_steps = phases
        self.returned = -1 if returned is None else self._nested(returned)

    def _slot(self, number: int | str) -> int:
        if (slot := self._slots.get(number)) is None:
            self._slots[number] = slot = len(self.words)
            self.words.append(0 if isinstance(number, str) else number)
        return slot

    def _new_object(self, name: str) -> int:
        self._slots[name] = ~self.object_count
        self.object_count += 1
        return self.object_count - 1

    def _nested(self, operand: Any) -> Any:
        return tuple(map(self._nested, operand)) if type(operand) is tuple else self._slot(operand)

    def _encode(self, op: str, result: str, operands: Any, details: Any) -> tuple[int, ...]:
        """Its code, the widths of its operands and of its result, the result, and two operands."""
        code, slot = _CODES[op], self._slot
        if op in _CALLS:
            self.calls.append((*details, self._nested(operands)))
            place = self._new_object(result) if op == "call_for_object" else slot(result)
            return code, 0, 0, place, len(self.calls) - 1, 0
        if op in _PURE:
            (source, target), (a, b) = details, operands
            return code, _WIDTHS[source], _WIDTHS[target], slot(result), slot(a), slot(b)
        if op == "encode":
            self.tensor_maps.append([*map(slot, operands)])
            place = slot(result)
            self.words += [0] * (_TENSOR_MAP_WORDS - 1)
            return code, 0, 0, place, len(self.tensor_maps) - 1, 0
        if op == "launch":
            function, settings = details
            self._launched.append(details)
            self._modules.add(function.module)
            grid, parameters = ([*map(slot, each)] for each in operands)
            self.launches.append((int(function.handle), settings.getPtr(), grid, parameters))
            return code, 0, 0, 0, len(self.launches) - 1, 0
        return code, 0, 0, slot(result), slot(operands[0]), 0


def _needed(steps: Sequence[Step]) -> tuple[list[Step], list[int | str]]:
    """The steps that have an effect, and what later phases use of constants and of the first."""
    needed, used, late = [], set[int | str](), dict[int | str, None]()
    kept: list[int | str] = []
    for step in reversed(steps):
        op, result, operands, stage, _ = step
        if op in _PURE and result not in used:
            continue
        needed.append(step)
        used.update(numbers := [*_leaves(operands)] if op in _NESTED else operands)
        if stage > Stage.LAYOUT:
            late.update(dict.fromkeys(numbers))
        elif result in late:
            kept.append(result)
    return needed[::-1], kept + [each for each in late if not isinstance(each, str)]


def _leaves(operands: tuple[Any, ...]) -> Iterator[int | str]:
    for operand in operands:
        if type(operand) is tuple:
            yield from _leaves(operand)
        else:
            yield operand
