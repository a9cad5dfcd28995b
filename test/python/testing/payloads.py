"""Writes linalg matmuls of every form, and checks what a script makes of them against NumPy."""

from dataclasses import dataclass

import mlir_nvgpu as nv
import numpy as np
from mlir_nvgpu.arrays.dtypes import dtype_of
from probes import shaped

from testing.harness import opt


@dataclass(frozen=True)
class Matmul:
    """`@f(a, b, c, bias, residual, out)`. On tensors it returns its result instead."""

    a: str = "f16"
    b: str = "f16"
    c: str = "f32"
    transposed: str = ""  # some of "abc"
    static: tuple = (None, None, None)  # M, N and K
    batch: int = 0
    generic: bool = False
    tensors: bool = False
    layout: str = ""  # of A and B, such as "strided<[?, 1], offset: ?>"
    fill: bool = False
    # out = cast(relu(c + bias) + residual), as three ops.
    epilogue: str | None = None  # the element type of `out`

    @property
    def is_float(self):
        return not self.c.startswith("i")

    def shape(self, operand, sizes):
        rows, columns = {"a": "mk", "b": "kn", "c": "mn"}[operand]
        pair = [sizes["mnk".index(axis)] for axis in (rows, columns)]
        return [self.batch] * bool(self.batch) + pair[:: -1 if operand in self.transposed else 1]

    def type(self, shape, element, layout=""):
        text = shaped(["?" if size is None else size for size in shape], element)
        return f"tensor<{text}>" if self.tensors else f"memref<{text}{layout and ', '}{layout}>"

    def map(self, operand, loops):
        indices = ["b" if axis == self.batch else axis for axis in self.shape(operand, "mnk")]
        return f"affine_map<({'b, ' * bool(self.batch)}{loops}) -> ({', '.join(indices)})>"

    def cast(self, name, source, target):
        if source == target:
            return "", name
        wider = dtype_of(target).itemsize > dtype_of(source).itemsize
        op = [["trunci", "extsi"], ["truncf", "extf"]][self.is_float][wider]
        return f"{name}_cast = arith.{op} {name} : {source} to {target}\n", f"{name}_cast"

    @property
    def source(self):
        shape = self.shape("c", self.static)
        types = {
            "a": self.type(self.shape("a", self.static), self.a, self.layout),
            "b": self.type(self.shape("b", self.static), self.b, self.layout),
            "c": self.type(shape, self.c),
        }
        if self.epilogue:
            types |= {"bias": self.type([self.static[1]], self.c), "residual": types["c"]}
            types["out"] = self.type(shape, self.epilogue)
        latest = {name: f"%{name}" for name in types}
        lines = [f"%zero = arith.constant {'0.0' if self.is_float else 0} : {self.c}"]

        def add(op, inputs, output, body=""):
            names = ", ".join(latest.get(name, name) for name in inputs)
            kinds = ", ".join(types.get(name, self.c) for name in inputs)
            text = f"linalg.{op} ins({names} : {kinds}) outs({latest[output]} : {types[output]})"
            if self.tensors:
                latest[output] = f"%step{len(lines)}"
                lines.append(f"{latest[output]} = {text} {body} -> {types[output]}")
            else:
                lines.append(f"{text} {body}")

        def generic(maps, reductions=0):
            kinds = ['"parallel"'] * (len(shape)) + ['"reduction"'] * reductions
            return (
                f"generic {{indexing_maps = [{', '.join(maps)}], "
                f"iterator_types = [{', '.join(kinds)}]}}"
            )

        kind = "f" if self.is_float else "i"
        if self.fill:
            add("fill", ["%zero"], "c")
        maps = [self.map(operand, "m, n, k") for operand in "abc"]
        if self.generic or "c" in self.transposed:
            (to_x, x), (to_y, y) = self.cast("%x", self.a, self.c), self.cast("%y", self.b, self.c)
            body = f"""{{ ^body(%x: {self.a}, %y: {self.b}, %z: {self.c}):
              {to_x}{to_y} %p = arith.mul{kind} {x}, {y} : {self.c}
              %s = arith.add{kind} %z, %p : {self.c}
              linalg.yield %s : {self.c} }}"""
            add(generic(maps, 1), "ab", "c", body)
        else:
            name = "batch_matmul" if self.batch else "matmul"
            add(f"{name} indexing_maps = [{', '.join(maps)}]", "ab", "c")
        if self.epilogue:
            each = self.map("c", "m, n")
            column = f"{each.partition('->')[0]}-> (n)>"
            body = f"""{{ ^body(%x: {self.c}, %z: {self.c}):
              %s = arith.add{kind} %z, %x : {self.c}
              %r = arith.{"maximumf" if self.is_float else "maxsi"} %s, %zero : {self.c}
              linalg.yield %r : {self.c} }}"""
            add(generic([column, each]), ["bias"], "c", body)
            add("add", ["c", "residual"], "c")
            to_x, x = self.cast("%x", self.c, self.epilogue)
            body = f"""{{ ^body(%x: {self.c}, %z: {self.epilogue}):
              {to_x} linalg.yield {x} : {self.epilogue} }}"""
            add(generic([each, each]), ["c"], "out", body)
        result = "out" if self.epilogue else "c"
        parameters = ", ".join(f"%{name}: {kind}" for name, kind in types.items())
        return "\n".join(
            [
                f"func.func @f({parameters}) -> ({types[result] * self.tensors}) {{",
                *lines,
                f"return {latest[result]} : {types[result]}" if self.tensors else "return",
                "}\n",
            ]
        )

    def compile(self, script, arch="sm_90a", **options):
        options = {"device": "emulator", "profile": True} | options
        return nv.compile(self.source, arch, schedule=script, **options)

    def scheduled(self, script, arch):
        """The IR that nvgpu-opt makes of the source, with the script as it prints."""
        sequence = nv.schedules.transform_ir(script, self.source, arch)
        return opt(self.source + sequence, "--transform-interpreter", "--nvgpu-erase-schedule")

    def arguments(self, sizes):
        """Small whole numbers, whose sums are exact in any order, but for f32 and f64 inputs."""
        random = np.random.default_rng(sizes)

        def array(shape, element, is_input=False):
            if is_input and element in ("f32", "f64"):
                return random.standard_normal(shape).astype(dtype_of(element))
            limit = 127 if element == "i8" else 4
            return random.integers(-limit, limit + 1, shape).astype(dtype_of(element))

        shape = self.shape("c", sizes)
        arrays = [array(self.shape(x, sizes), getattr(self, x), x != "c") for x in "abc"]
        if self.epilogue:
            arrays += [array(sizes[1], self.c), array(shape, self.c), array(shape, self.epilogue)]
        return arrays

    def check(self, program, sizes, arguments=None, tolerance=2e-6):
        """`tolerance` is for f32 inputs, as a share of the sum of the products' magnitudes."""
        arguments = arguments or self.arguments(sizes)

        def upright(array, operand):
            wide = array.astype(np.float64 if self.is_float else np.int64)
            return wide.swapaxes(-1, -2) if operand in self.transposed else wide

        a, b, c = map(upright, arguments, "abc")
        expected = (a @ b + c * (not self.fill)).astype(dtype_of(self.c))
        if self.epilogue:
            expected = np.maximum(expected + arguments[3], np.zeros((), expected.dtype))
            expected = expected + upright(arguments[4], "c").astype(expected.dtype)
            expected = expected.astype(dtype_of(self.epilogue))
        before = [array.tobytes() for array in arguments]
        result = program["f"](*arguments)
        if self.tensors:
            assert [array.tobytes() for array in arguments] == before
        else:
            result = arguments[-1]
        assert result.dtype == expected.dtype
        error = np.abs(upright(result, "c") - upright(expected, "-"))
        share = {"f32": tolerance, "f64": 1e-15}.get(self.b, 0)
        allowed = share * (np.abs(a) @ np.abs(b) + 16)
        assert (error <= allowed).all(), (
            f"off by {error.max()} at {np.argwhere(error > allowed)[0]}"
        )


def total(program, field):
    """A column of the profile, summed over the launches of the latest call."""
    return sum(getattr(profile.total, field) for profile in program.profiles)
