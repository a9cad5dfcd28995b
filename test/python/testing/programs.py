"""Random Python functions of nested control flow and arithmetic, whose integers stay small."""

import random

INTEGERS = ["a", "b", "c"]
HEAD = """\
import numpy as np
from mlir_nvgpu import lang as nl


def helper(a, b, x, t):
    c, items = 1, [a, 2]
{helper}
    return a + b + c + items[0] - items[1], x, t


def function(a, b, x, t):
    c, items = -3, [0, b]
{function}
    return a - b + c + items[0] + items[1], x, t


@nl.kernel(device="emulator")
def kernel(integers, floats, tiles):
    with nl.grid(len(floats), warps=2) as i:
        a, b = int(integers[i, 0]), int(integers[i, 1])
        results = function(a, b, float(floats[i]), tiles[i, :64])
        integers[i, 0], floats[i], tiles[i, :64] = results
"""


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = []
        self.names = 0
        self.can_call = False

    def source(self):
        helper = self.block(1, depth=2)
        self.can_call = True
        return HEAD.format(helper="\n".join(helper), function="\n".join(self.block(1, depth=3)))

    def pick(self, *choices):
        return self.random.choice(choices)()

    def integer(self, depth=2):
        if depth == 0:
            names = [*INTEGERS, *self.counters, "items[0]", "items[1]"]
            return self.random.choice([*names, f"({self.random.randint(-9, 9)})"])
        a, b = self.integer(depth - 1), self.integer(depth - 1)
        divisor = self.random.choice([f"({b} or 3)", "4", "7", "(-8)", "(-1)"])
        return self.pick(
            lambda: a,
            lambda: f"({a} {self.random.choice('+-*&|^')} {b})",
            lambda: f"({a} {self.random.choice(['//', '%'])} {divisor})",
            lambda: f"({a} {self.random.choice(['<<', '>>'])} ({b} % 5))",
            lambda: f"({a} {self.random.choice(['and', 'or'])} {b})",
            lambda: f"({a} if {self.condition(depth - 1)} else {b})",
            lambda: f"{self.random.choice(['min', 'max'])}({a}, {b})",
            lambda: f"({self.random.choice(['-', '~', 'abs'])}({a}))",
            lambda: f"({a} + bool({self.condition(depth - 1)}))",
            lambda: f"{self.random.choice(['int', 'round'])}({self.real(depth - 1)})",
        )

    def real(self, depth=2):
        if depth == 0:
            return self.random.choice(["x", "x", f"({self.random.uniform(-4, 4):.2f})"])
        a, b = self.real(depth - 1), self.random.choice([self.real, self.integer])(depth - 1)
        return self.pick(
            lambda: f"({a} {self.random.choice('+-*')} {b})",
            lambda: f"({a} {self.random.choice(['/', '//', '%'])} (abs({b}) + 0.5))",
            lambda: f"({a} {self.random.choice(['//', '%'])} -1.25)",
            lambda: f"({self.integer(depth - 1)} / 7)",
        )

    def condition(self, depth=2):
        def order():
            return self.random.choice(["<", "<=", ">", ">=", "==", "!="])

        def value():
            return self.random.choice([self.integer, self.integer, self.real])(min(depth, 1))

        if depth == 0:
            return f"({value()} {order()} {value()})"
        return self.pick(
            lambda: f"({value()} {order()} {value()})",
            lambda: f"({value()} {order()} {value()} {order()} {value()})",
            lambda: f"({self.condition(depth - 1)} and {self.condition(depth - 1)})",
            lambda: f"({self.condition(depth - 1)} or {self.condition(depth - 1)})",
            lambda: f"(not {value()} % 3)",
            lambda: f"({self.integer(0)} % 4 in (0, {self.integer(0)}))",
        )

    def simple(self):
        name = self.random.choice([*INTEGERS, "items[0]", "items[1]"])
        return self.pick(
            lambda: f"{name} = {self.integer()} % 201 - 100",
            lambda: f"{name} += {self.integer(1)} % 3",
            lambda: f"a, b = b, {self.integer(1)} % 50",
            lambda: f"x = {self.real()} % 64 - 32",
            lambda: f"t = (t * 3 + {self.integer(1)}) % 101",
            lambda: f"{name} = int(t.max() - t.sum()) % 37",
            lambda: "c, x, t = helper(a, c % 9, x, t)" if self.can_call else "c = 5",
        )

    def jump(self):
        jumps = ["break", "continue"] * 2 * bool(self.counters)
        return self.random.choice([*jumps, f"return {self.integer(1)}, {self.real(1)}, t + 1"])

    def loop(self, indent, depth):
        self.names += 1
        counter, pad = f"i{self.names}", "    " * indent
        bound = f"{self.integer(1)} % 5"
        head = self.pick(
            lambda: [f"for {counter} in range({bound}):"],
            lambda: [f"for {counter} in range({bound}, -2, -2):"],
            lambda: [f"for {counter} in reversed(range(-1, {bound}, 2)):"],
            lambda: [f"for {counter} in range(1, {bound} - 2, {self.integer(0)} % 5 - 2 or 1):"],
            lambda: [f"for {counter} in range(3):"],
            lambda: [f"for {counter} in (2, {self.integer(0)}):"],
            lambda: [
                f"{counter} = 0",
                f"while {counter} < 4 and {self.condition(1)}:",
                f"    {counter} += 1",
            ],
            lambda: [
                f"{counter} = 0",
                "while True:",
                f"    if ({counter} := {counter} + 1) > {bound}:",
                "        break",
            ],
        )
        self.counters.append(counter)
        lines = [pad + line for line in head] + self.block(indent + 1, depth - 1)
        self.counters.pop()
        if self.random.random() < 0.25:
            lines += [f"{pad}else:", *self.block(indent + 1, 0)]
        return lines

    def block(self, indent, depth, may_jump=False):
        pad, lines = "    " * indent, []
        for _ in range(self.random.randint(1, 2) + (indent == 1)):
            kind = self.random.choice(["simple", "if", "if", "loop"]) if depth else "simple"
            if kind == "loop":
                lines += self.loop(indent, depth)
            elif kind == "if":
                lines += [f"{pad}if {self.condition()}:", *self.block(indent + 1, depth - 1, True)]
                if self.random.random() < 0.5:
                    lines += [f"{pad}else:", *self.block(indent + 1, depth - 1, True)]
            else:
                lines.append(pad + self.simple())
        if may_jump and self.random.random() < 0.4:
            lines.append(pad + self.jump())
        return lines
