"""What a script makes of new numbers is what the code that it followed would have made of them."""

import random

from mlir_nvgpu.launch.replay.scripts import MISSED, Script
from mlir_nvgpu.symbolic.symbols import Symbol, Tape

SIGNS = ["+", "-", "*", "//", "%", "&", "|", "^", "<", "<=", ">", ">=", "==", "!="]
FORMS = [
    *(f"({{}} {sign} {{}})" for sign in SIGNS),
    *["min({}, {})", "abs({})", "-{}", "({} << 3)", "({} >> 2)", "({} if {} else {})"],
    *["(({} < {}) | ({} > 4))", "(-({} < {}) & -({} > 4))", "(-({} < {}) | ({} > 4))"],
    "(({} + 128 & 255) - 128)",
]
# The lowest and the highest value, and the step.
RANGES = {"x": (2, 40, 1), "y": (-24, 24, 8), "z": (0, 3, 1)}


def expression(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice([*RANGES] * 3 + ["0", "1", "(-1)", "2", "7", "8", "(-8)", "63"])
    return rng.choice(FORMS).format(*(expression(rng, depth - 1) for _ in range(3)))


def test_random_expressions_give_the_same_value_or_give_up():
    rng, agreed, missed = random.Random(0), 0, 0

    def numbers():
        return [rng.randrange(low, high + 1, step) for low, high, step in RANGES.values()]

    for _ in range(1500):
        text = expression(rng, 3)
        function, script = eval(f"lambda x, y, z: {text}"), Script()
        tape, pairs = Tape(script), zip(RANGES, numbers(), strict=True)
        try:
            result = function(*(Symbol(tape, name, n, *RANGES[name]) for name, n in pairs))
        except (TypeError, ZeroDivisionError):
            continue
        script.add(f"return {result}")
        replay = script.compile(*RANGES)
        for given in (numbers() for _ in range(20)):
            if (value := replay(*given)) is MISSED:
                missed += 1
                continue
            agreed += 1
            assert value == function(*given), (text, given)
            assert type(result) is not Symbol or result.low <= value <= result.high, text
    assert agreed > 3 * missed > 0
