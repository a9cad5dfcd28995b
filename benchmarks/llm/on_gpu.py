"""Times a kernel and its peer on a GPU, once they have given the same results."""

from typing import Any

import numpy as np
import torch
from kernels.graph_timing import microseconds

from llm import peers
from llm.cases import CASES, Data, check


def _upload(array: Any) -> torch.Tensor:
    return torch.from_numpy(array.view(np.uint8)).cuda().view(getattr(torch, array.dtype.name))


def measure(name: str) -> dict[str, Any]:
    case = CASES[name](Data(is_real=True))
    given = [*case.arguments, *(each for launch in case.peers for each in launch.arguments)]
    arrays = {id(each): each for each in given if isinstance(each, np.ndarray)}

    def on_gpu(values: Any, tensors: tuple[torch.Tensor, ...]) -> list[Any]:
        uploaded = dict(zip(arrays, tensors, strict=True))
        return [uploaded.get(id(each), each) for each in values]

    def ours(*tensors: torch.Tensor) -> None:
        case.kernel(*on_gpu(case.arguments, tensors), **case.constants)

    def theirs(*tensors: torch.Tensor) -> None:
        for kernel, grid, arguments, warps, stages in case.peers:
            launch = getattr(peers, kernel)[grid]
            launch(*on_gpu(arguments, tensors), num_warps=warps, num_stages=stages)

    results = []
    for run in (ours, theirs):
        run(*(tensors := tuple(map(_upload, arrays.values()))))
        outputs = zip(on_gpu(case.outputs, tensors), case.outputs, strict=True)
        results.append([t.view(torch.uint8).cpu().numpy().view(x.dtype) for t, x in outputs])
    check(*results)
    own, other = microseconds([ours, theirs], tensors)
    return {"microseconds": round(own, 2), "ratios": {"Triton": round(other / own, 3)}}
