import mlir_nvgpu as nv
import numpy as np
import pytest
from attention import compile_attention


def test_ptxas_adds_no_wait_and_no_spill():
    program = compile_attention("emulator")
    [resources] = program.resources.values()
    assert (resources.spill_bytes, resources.stack_bytes, list(resources.notes)) == (0, 0, [])
    # The weights go from registers straight into the second product.
    assert "STS" not in program.sass


@pytest.mark.parametrize("odd_one", range(4))
@pytest.mark.parametrize("shape", [(3, 8, 64), (2, 9, 64)])
def test_arrays_that_do_not_match_are_refused(odd_one, shape):
    arrays = [np.zeros(shape if i == odd_one else (2, 8, 64), np.float16) for i in range(4)]
    with pytest.raises(nv.KernelError, match="must have as many"):
        compile_attention("emulator")["attention"](*arrays)
