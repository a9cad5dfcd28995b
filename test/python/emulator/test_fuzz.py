"""Damaged PTX is either run or refused with a line. Nothing else happens, and nothing crashes."""

import re
from random import Random

import mlir_nvgpu as nv
import numpy as np
import pytest
from mlir_nvgpu import emulator
from testing.emulation.witnesses import FOLDER, aligned

TOKEN = re.compile(r"[%$.]?[\w:$]+|\s+|.")
ODDITIES = [
    *'{}[]();,:@!|+-<>="_\0\n\\é\ud800',
    *(
        "/*",
        "0",
        "-1",
        "0f",
        "0d7FF",
        "1e999",
        "99999999999999999999",
        "4294967296",
        "٣",
        "9" * 5000,
    ),
    *(".v8", ".b128", ".pred", ".shared", ".func", ".entry", "call", "%tid", "(" * 999, "{" * 999),
]


def kernel_texts():
    """Every witness kernel of modest size, alone in a file."""
    texts = []
    for path in sorted(FOLDER.glob("*/*.ptx")):
        head, *kernels = re.split(r"(?=\.visible \.entry)", path.read_text())
        texts += [head + kernel for kernel in kernels if len(head + kernel) < 8000]
    return texts


def damage(text, random):
    tokens = TOKEN.findall(text)
    for _ in range(random.choice([1, 1, 2, 5])):
        place = random.randrange(len(tokens))
        alike = [token for token in random.sample(tokens, 40) if token[:1] == tokens[place][:1]]
        tokens[place : place + random.choice([0, 1, 1, 1, 2])] = random.choice(
            [[], [random.choice(ODDITIES)], [random.choice(tokens)], alike[:1], alike[:1]]
        )
    return "".join(tokens[: random.randrange(len(tokens))] if random.random() < 0.05 else tokens)


@pytest.mark.parametrize("seed", range(4))
def test_reading_and_decoding(seed):
    random, texts, accepted = Random(seed), kernel_texts(), 0
    for _ in range(400):
        text = damage(random.choice(texts), random)
        try:
            emulator.read_signatures(text)
            for kernel in emulator.Module(text).kernels.values():
                kernel.link()
            accepted += 1
        except nv.CompileError as error:
            line = re.match(r"<ptx>:(\d+): error: \S", str(error))
            assert line and 1 <= int(line[1]) <= text.count("\n") + 1
    assert 20 < accepted < 380


@pytest.mark.parametrize("seed", range(4))
def test_running(seed):
    """Kernels without branches must end, whatever has become of their operands."""
    random, kinds = Random(seed), set()
    texts = [re.sub(r"(?m)^.*\bbra\b.*", "", text) for text in kernel_texts()]
    memory = aligned(np.zeros(2**17, np.uint8))
    pointers = np.full(128, memory.ctypes.data, np.uint64).tobytes()
    for _ in range(250):
        try:
            for kernel in emulator.Module(damage(random.choice(texts), random)).kernels.values():
                size = sum(kernel.parameters[-1][1:]) if kernel.parameters else 0
                kernel.launch(
                    pointers.ljust(size)[:size],
                    grid=(1, 1, 1),
                    block=(random.choice([32, 128]), 1, 1),
                    shared_bytes=32768,
                    allocations=[(memory.ctypes.data, memory.size, True)],
                    check=random.random() < 0.5,
                )
                kinds.add("clean")
        except nv.CompileError:
            kinds.add("refused")
        except nv.KernelError as error:
            kinds.add(error.kind)
    assert {"clean", "refused", "out-of-bounds"} <= kinds
