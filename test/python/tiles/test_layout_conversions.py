import random

import numpy as np
import pytest
from mlir_nvgpu import ir
from mlir_nvgpu.passmanager import PassManager
from testing.tile_kernels import DTYPES, build, kernel, total

ROWS, COLUMNS = 32, 48


def spell(steps):
    return f"#nvgpu.layout<{', '.join(str(list(step)) for step in steps)}>"


def down(*steps):
    return [(step, 0) for step in steps]


def across(*steps):
    return [(0, step) for step in steps]


COPIES = [(0, 0)]
LAYOUTS = {
    "accumulator": across(2, 4) + down(1, 2, 4, 16) + across(8),
    "operand A": across(2, 4) + down(1, 2, 4, 16),
    "operand B": down(2, 4) + across(1, 2, 4) + COPIES + across(8),
    "tf32 operand A": across(1, 2) + down(1, 2, 4, 16),
    "rows": across(8) + down(1, 2, 4, 8, 16),
    "elements": across(1, 2, 4, 8) + down(1, 2, 4),
    "columns": down(1, 2, 4, 8, 16) + across(1, 2),
    "few lanes": down(1) + COPIES + across(4) + down(2) + COPIES + down(8, 4),
}


def convert_all(pairs, element, rows=ROWS, columns=COLUMNS, warps=4):
    """Each pair writes its own matrix of the result."""
    matrix, stack = f"memref<{rows}x{columns}x{element}>", f"memref<?x{rows}x{columns}x{element}>"
    body = ""
    for n, (first, second) in enumerate(pairs):
        source, result = (
            f"tensor<{rows}x{columns}x{element}, {spell(x)}>" for x in (first, second)
        )
        body += f"""
        %n{n} = arith.constant {n} : index
        %a{n} = nvgpu.tile.load %from[%c0, %c0] : {matrix} -> {source}
        %b{n} = nvgpu.tile.convert_layout %a{n} : {source} -> {result}
        nvgpu.tile.store %b{n}, %to[%n{n}, %c0, %c0] : {result} to {stack}"""
    return kernel({"from": matrix, "to": stack}, body, warps)


def check(pairs, element, rows=ROWS, columns=COLUMNS, warps=4):
    program = build(convert_all(pairs, element, rows, columns, warps))
    size = np.dtype(DTYPES[element]).itemsize
    data = np.random.default_rng(0).integers(0, 256, (rows, columns * size), np.uint8)
    data = data.view(DTYPES[element])
    results = np.zeros((len(pairs), rows, columns), data.dtype)
    program["main"](data, results)
    for pair, result in zip(pairs, results, strict=True):
        assert result.tobytes() == data.tobytes(), pair
    assert total(program).bank_conflicts == 0


@pytest.mark.parametrize("element", ["i8", "f16", "f32", "i64"])
@pytest.mark.parametrize("source", LAYOUTS)
def test_all_pairs(source, element):
    check([(LAYOUTS[source], result) for result in LAYOUTS.values()], element)


@pytest.mark.parametrize("seed", range(8))
def test_random_layouts(seed):
    rng = random.Random(seed)
    warps = rng.choice([1, 2, 3, 8])
    bits = 4 + warps.bit_length()

    def draw():
        return rng.sample(down(1, 2, 4, 8, 16) + across(1, 2, 4, 8) + COPIES * 2, bits)

    pairs = [(draw(), draw()) for _ in range(4)]
    check(pairs, rng.choice(["i8", "i16", "i32", "f64"]), 32, 16, warps)


def test_a_large_tile_passes_through_shared_memory_in_rounds():
    pair = (LAYOUTS["elements"], LAYOUTS["columns"])
    check([pair], "f32", 128, 112)
    assert "16384" in lowered(convert_all([pair], "f32", 128, 112))


def lowered(source):
    with ir.Context():
        module = ir.Module.parse(source)
        PassManager.parse("builtin.module(nvgpu-lower-tiles)").run(module.operation)
        return str(module)


@pytest.mark.parametrize(
    ("source", "result", "shuffles", "shared"),
    [
        ("accumulator", "accumulator", False, False),
        ("operand A", "accumulator", False, False),
        ("operand A", "tf32 operand A", True, False),
        ("accumulator", "operand A", False, True),
        ("elements", "columns", False, True),
    ],
)
def test_the_cheapest_way_is_taken(source, result, shuffles, shared):
    text = lowered(convert_all([(LAYOUTS[source], LAYOUTS[result])], "f32"))
    assert ("gpu.shuffle" in text) == shuffles
    assert ("gpu.dynamic_shared_memory" in text) == shared
