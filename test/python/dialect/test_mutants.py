"""A mutant of a valid op gets through ptxas if the hardware allows it, and is refused if not."""

import random

import mlir_nvgpu as nv
import pytest
from testing.mutants import CHIPS, ORIGINALS

MUTATIONS = 80


def assemble(mutants, arch):
    source = "\n".join(mutant.function(f"mutant_{i}") for i, mutant in enumerate(mutants))
    program = nv.compile(source, arch=arch, device="emulator")
    assert program.cubin
    return program.ptx


@pytest.mark.parametrize("seed", range(len(ORIGINALS)))
def test_mutants_are_assembled_or_refused(seed):
    original, generator = ORIGINALS[seed], random.Random(seed)
    assert original.legal()
    mutants = dict.fromkeys(original.mutated(generator) for _ in range(MUTATIONS))
    legal = [mutant for mutant in mutants if mutant.legal()]
    assert 0 < len(legal) < len(mutants)

    for arch in CHIPS:
        if batch := [mutant for mutant in legal if mutant.arch == arch]:
            assert assemble(batch, arch).count(original.INSTRUCTION) >= len(batch)
    for mutant in mutants:
        if not mutant.legal():
            with pytest.raises(nv.CompileError) as caught:
                assemble([mutant], mutant.arch)
                pytest.fail(f"{mutant} was accepted")
            message = str(caught.value)
            assert "error:" in message and "nvgpu." in message, mutant
            assert "ptxas" not in message and "legalize" not in message, mutant
