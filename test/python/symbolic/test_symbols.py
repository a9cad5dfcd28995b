"""What a replay makes of new numbers is what the code that was traced would make of them."""

import random
from types import SimpleNamespace

import pytest
from mlir_nvgpu._mlir_libs import _launch
from mlir_nvgpu.devices.selection import select_device
from mlir_nvgpu.launch.replay.assembly import Assembly, Inputs
from mlir_nvgpu.launch.replay.readers import ArrayReader
from mlir_nvgpu.symbolic.symbols import Stage, Symbol, Tape, Untraceable, plain, require, select

SIGNS = ["+", "-", "*", "//", "%", "&", "|", "^", "<", "<=", ">", ">=", "==", "!="]
FORMS = [
    *(f"({{}} {sign} {{}})" for sign in SIGNS),
    *["min({}, {})", "abs({})", "-{}", "({} << 3)", "({} >> 2)", "({} if {} else {})"],
    *["(({} < {}) | ({} > 4))", "(-({} < {}) & -({} > 4))", "(-({} < {}) | ({} > 4))"],
    "(({} + 128 & 255) - 128)",
]
CHOICES = {"x": [*range(2, 40), 2**62], "y": range(-24, 25, 8), "z": range(4)}
# An "array" is the tuple of its address, its size and its stride.
READERS = {tuple: ArrayReader(lambda array: (array[0], array[1:2], array[2:], None))}


@pytest.fixture
def record(gpu):
    """From a function of an address, a size and a stride to its replay."""
    device = select_device("cuda", "sm_90a", check=True, exact=False, profile=False)
    memory = SimpleNamespace(take=None, give=None)
    queue = SimpleNamespace(device=device, stream=1, temporaries=memory)

    def record(function, numbers):
        tape, stages = Tape(), (Stage.CALL, Stage.LAYOUT, Stage.LAYOUT)
        result = function(*map(Symbol, [tape] * 3, "xyz", numbers, stages))
        returned = tape.add("call_for_object", result, stage=Stage.CALL, details=(int, None))
        assembly = Assembly(tape, Inputs(["x"], ["y", "z"], ["array"]), plain(returned), queue)
        (family := _launch.Family()).add(assembly)
        families = {_launch.read_key(READERS, (numbers,), None): (family, assembly)}
        return lambda *given: _launch.replay(READERS, families, (given,), None)

    return record


def expression(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice([*CHOICES] * 3 + ["0", "1", "(-1)", "2", "7", "8", "(-8)", "63"])
    return rng.choice(FORMS).format(*(expression(rng, depth - 1) for _ in range(3)))


def test_random_expressions_give_the_same_value_or_give_up(record):
    rng, agreed, missed = random.Random(0), 0, 0

    def numbers():
        return tuple(map(rng.choice, CHOICES.values()))

    for _ in range(1500):
        text = expression(rng, 3)
        function = eval(f"lambda x, y, z: {text}")
        try:
            replay = record(function, traced := numbers())
        except (Untraceable, ZeroDivisionError):
            continue
        assert replay(*traced) == function(*traced), text
        for given in (numbers() for _ in range(20)):
            if (value := replay(*given)) is _launch.MISSED:
                missed += 1
                continue
            agreed += 1
            assert value == function(*given), (text, given)
    assert agreed > 2 * missed > 0


def test_a_sum_that_outgrows_a_word_gives_up(record):
    replay = record(lambda x, y, z: x + y * z, (1, 2, 3))
    assert replay(5, 2**31, 2**31) == 5 + 2**62
    assert replay(5, 2**32, 2**31) is replay(2**62, 2**31, 2**31) is _launch.MISSED


def test_only_the_alignment_of_a_temporary_is_known_in_time():
    tape = Tape()
    temporary, shift = Symbol(tape, "t", 4096, Stage.QUEUE, 0), Symbol(tape, "shift", 24)
    assert temporary % 256 == 0 and not tape.steps
    assert (temporary + 2 * shift) % 16 == 0
    assert [stage for op, _, _, stage, _ in tape.steps if op == "expect_true"] == [Stage.LAYOUT]
    for unknown in (temporary % 512, temporary // 2 % 16, temporary < shift):
        with pytest.raises(Untraceable):
            bool(unknown)


def test_a_symbol_with_no_value_is_selected_and_required_but_takes_no_branch():
    size = Symbol(tape := Tape(), "size")
    assert plain(select(size > 1, (size, 2), (1, 2))) == ("v1", 2)
    require(size, "it is empty", ValueError)
    assert [op for op, *_ in tape.steps] == ["slt", "select", "assert"]
    for use in (bool, hash, range):
        with pytest.raises(Untraceable):
            use(size)
