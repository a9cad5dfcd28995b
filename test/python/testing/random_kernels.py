"""Seeded kernels that pass values between threads through shared memory, in any control flow."""

import numpy as np

from testing.scripting import integers, main

VECTOR, TILE = "memref<64xi32>", "memref<2x8x8xi32, 3>"
# Permutations of the threads, so that the stores of one statement never collide.
PERMUTATIONS = ["t", "t", "t", "63 - t", "(t + 1) mod 64", "(t + i) mod 64", "t mod 8 * 8 + t / 8"]
PLACES = [*PERMUTATIONS, "0", "t / 2", "i mod 64"]
SLOTS = ["0", "1", "i mod 2", "(i + 1) mod 2", "(i / 2) mod 2"]


class _Writer:
    """Each thread keeps a hash of all that it has read, and stores only that."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.names = 0

    def name(self):
        self.names += 1
        return f"%v{self.names}"

    def element(self, buffer, slot, place, counter):
        code, names = "", []
        for index in (slot, f"({place}) / 8", f"({place}) mod 8"):
            names.append(self.name())
            mapping = f"affine_map<(t, i) -> ({index.replace('/', 'floordiv')})>"
            code += f"{names[-1]} = affine.apply {mapping}(%thread, {counter})\n"
        return code, f"{buffer}[{', '.join(names)}] : {TILE}"

    def store(self, buffer, slot, place, counter):
        code, element = self.element(buffer, slot, place, counter)
        old, new = self.name(), self.name()
        return f"""{code}{old} = memref.load %hash[] : memref<i32>
          {new} = arith.muli {old}, %prime : i32
          memref.store {new}, %hash[] : memref<i32>
          memref.store {new}, {element}"""

    def load(self, buffer, slot, place, counter):
        code, element = self.element(buffer, slot, place, counter)
        value, old, new = self.name(), self.name(), self.name()
        return f"""{code}{value} = memref.load {element}
          {old} = memref.load %hash[] : memref<i32>
          {new} = arith.addi {old}, {value} : i32
          memref.store {new}, %hash[] : memref<i32>"""

    def statement(self, buffers, counter, depth):
        choose = self.random.choice
        kind = choose(["load", "store", "load", "store", "some", "for", "if"][: 7 if depth else 5])
        name, bound = self.name(), choose(["%m", "%n"])
        if kind == "for":
            body = self.block(buffers, name, depth - 1)
            return f"scf.for {name} = %c0 to {bound} step %c{choose([1, 1, 2])} {{\n{body}\n}}"
        if kind == "if":
            then, otherwise = (self.block(buffers, counter, depth - 1) for _ in range(2))
            return f"""{name} = arith.cmpi ult, {counter}, {bound} : index
              scf.if {name} {{\n{then}\n}} else {{\n{otherwise}\n}}"""
        stores = kind == "store" or (kind == "some" and choose(2))
        access, places = (self.store, PERMUTATIONS) if stores else (self.load, PLACES)
        code = access(choose(buffers), choose(SLOTS), choose(places), counter)
        if kind == "some":
            code = f"{name} = arith.cmpi ult, %thread, %c40 : index\nscf.if {name} {{ {code} }}"
        return code + "\ngpu.barrier"

    def block(self, buffers, counter, depth):
        count = self.random.integers(1, 4)
        return "\n".join(self.statement(buffers, counter, depth) for _ in range(count))


def random_kernel(seed):
    """Has a barrier after every access. Of its four buffers, two are in use at a time."""
    writer, parts, buffers = _Writer(seed), [], []
    for number in range(4):
        buffers = [*buffers[-1:], f"%buffer{number}"]
        parts.append(f"{buffers[-1]} = memref.alloc() : {TILE}")
        parts += [writer.store(buffers[-1], slot, "t", "%c0") for slot in "01"]
        parts += ["gpu.barrier", writer.block(buffers, "%c1", 2)]
        parts += [writer.load(buffers[-1], slot, "63 - t", "%c0") for slot in "01"]
        parts.append("gpu.barrier")
    statements = "\n".join(parts)
    body = f"""
      %prime = arith.constant 1000003 : i32
      %hash = memref.alloca() : memref<i32>
      %first = memref.load %data[%thread] : {VECTOR}
      memref.store %first, %hash[] : memref<i32>
      {statements}
      %last = memref.load %hash[] : memref<i32>
      memref.store %last, %data[%thread] : {VECTOR}"""
    return main({"data": VECTOR, "m": "index", "n": "index"}, body)


def check_random_kernel(comparison):
    for m, n in [(0, 0), (0, 3), (1, 2), (4, 0), (5, 3)]:
        comparison.check(integers(64), m, n)
