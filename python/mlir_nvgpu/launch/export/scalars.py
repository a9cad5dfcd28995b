"""Whole numbers that are known only at launch, and the list of steps that computes them."""

from dataclasses import dataclass, field
from typing import Any

from mlir_nvgpu.arrays.types import ScalarType
from mlir_nvgpu.launch.plan import Step, evaluate_step

Record = dict[str, Any]
_WORD = ScalarType("i64")
_NEUTRAL = {"addi": 0, "subi": 0, "muli": 1}


@dataclass(frozen=True)
class Symbol:
    """Arithmetic on one adds steps. It holds an integer as a signed value, and a float as bits."""

    name: str
    steps: "Steps" = field(compare=False, repr=False)

    def __add__(self, other: "Number") -> "Number":
        return self.steps.compute("addi", self, other)

    def __sub__(self, other: "Number") -> "Number":
        return self.steps.compute("subi", self, other)

    def __mul__(self, other: "Number") -> "Number":
        return self.steps.compute("muli", self, other)

    __radd__ = __add__
    __rmul__ = __mul__


Number = int | Symbol


def plain(value: Any) -> Any:
    """`value` as JSON holds it, with names for symbols."""
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [plain(each) for each in value]
    return value.name if isinstance(value, Symbol) else value


class Steps:
    def __init__(self) -> None:
        self.records: list[Record] = []
        self._computed: dict[object, Symbol] = {}

    def add(self, op: str, **fields: object) -> None:
        self.records.append(plain({"op": op, **fields}))

    def define(self, op: str, **fields: object) -> Symbol:
        result = Symbol(f"v{len(self.records)}", self)
        self.add(op, result=result, **fields)
        return result

    def compute(
        self, op: str, *operands: Number, source: ScalarType = _WORD, target: ScalarType = _WORD
    ) -> Number:
        """One of `arithmetic.OPERATIONS`, from operands of type `source`."""
        if op in _NEUTRAL and operands[1] == _NEUTRAL[op]:
            return operands[0]
        is_constant = all(isinstance(each, int) for each in operands)
        if is_constant and not source.is_float and not target.is_float and all(operands[1:]):
            return int(evaluate_step(Step(op, (), (source, target)), *operands))
        return self._once(op, operands, source=_name(source), type=_name(target))

    def select(self, condition: Number, a: Number, b: Number) -> Number:
        if isinstance(condition, int) or a == b:
            return a if condition else b
        return self._once("select", (condition, a, b))

    def require(self, condition: Number, message: str) -> None:
        if isinstance(condition, Symbol) or not condition:
            self.add("assert", condition=condition, message=message)

    def is_multiple(self, number: Number, unit: int) -> Number:
        """`unit` is a power of two."""
        return self.compute("eq", self.compute("andi", number, unit - 1), 0)

    def _once(self, op: str, operands: tuple[Number, ...], **types: str) -> Symbol:
        key = op, operands, *types.values()
        if key not in self._computed:
            self._computed[key] = self.define(op, operands=operands, **types)
        return self._computed[key]


def _name(scalar: ScalarType) -> str:
    return scalar.name if scalar.is_float else f"i{scalar.width}"
