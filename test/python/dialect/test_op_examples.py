"""The example in each op's description, as docs/dialect.md shows it."""

import re

import pytest
from mlir_nvgpu import ir
from mlir_nvgpu.dialects import nvgpu
from testing.harness import opt
from testing.op_examples import EXAMPLES


def test_every_op_has_an_example_of_itself():
    classes = (value for value in vars(nvgpu).values() if isinstance(value, type))
    assert set(EXAMPLES) == {op.OPERATION_NAME for op in classes if issubclass(op, ir.OpView)}
    assert all(name in example for name, example in EXAMPLES.items())


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_prints_back(name):
    with ir.Context():
        module = ir.Module.parse(EXAMPLES[name])
        for generic in (False, True):
            printed = module.operation.get_asm(print_generic_op_form=generic)
            assert str(ir.Module.parse(printed)) == str(module)


# The others need a whole kernel round them, which test/python/tiles and lang give them.
TILE_LEVEL = re.compile(r"nvgpu\.(tile\.|ring\.|team\.|turn\.|role|each_warp|yield|locate_tile)")


@pytest.mark.parametrize("name", [name for name in EXAMPLES if not TILE_LEVEL.match(name)])
def test_example_lowers(name):
    assert not re.search(r"nvgpu\.", opt(EXAMPLES[name], "--convert-nvgpu-to-nvvm"))
