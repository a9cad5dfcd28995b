"""What the ready ops share: from a call's arguments to a compiled function, at once if known."""

import functools
import numbers
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from mlir_nvgpu.compiler.targets import DEFAULT_ARCH, canonical_arch
from mlir_nvgpu.devices.arrays import Array, as_array
from mlir_nvgpu.devices.device import Device, Replay
from mlir_nvgpu.devices.fingerprints import fingerprints
from mlir_nvgpu.devices.results import allocator_like
from mlir_nvgpu.devices.selection import Options, default_arch, gpu_of, select_device
from mlir_nvgpu.emulator import Profile
from mlir_nvgpu.ops import winners
from mlir_nvgpu.ops.tasks import Build, Config, Job, Operand, Task
from mlir_nvgpu.ops.tuning import Trial, run_trials
from mlir_nvgpu.program.program import Program

_KEPT_CALLS = 4096
_KEPT_RESULTS = 16
_T = TypeVar("_T")


class _Repeat(NamedTuple):
    """A call on certain GPU arrays, which was made before."""

    allocate: Callable[[], object]
    locate: Callable[[Any], int]
    replays: dict[object, Replay]  # by the address of the result


class Op(ABC):
    """A ready kernel. Its methods take the arguments that a call takes."""

    name: ClassVar[str]
    operand_names: ClassVar[tuple[str, ...]]
    config_type: ClassVar[Any]

    def __init__(self, options: Options | None = None) -> None:
        self._options = options or Options()
        self._siblings: dict[Options, Any] = {self._options: self}
        # By the operands' layouts, and then also by their addresses.
        self._known: dict[object, tuple[Task, Program]] = {}
        self._repeats: dict[object, _Repeat] = {}

    @abstractmethod
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Sorts its arguments for `_call`, and does nothing else."""

    @abstractmethod
    def _task(self, operands: dict[str, Operand], *settings: Any) -> Task:
        """Raises if the op does not take these."""

    def options(self, **changes: Any) -> Self:
        """The same op with other `arch`, `device`, `check` or `exact`."""
        options = replace(self._options, **changes)
        if options not in self._siblings:
            self._siblings[options] = sibling = type(self)(options)
            sibling._siblings = self._siblings
        return self._siblings[options]

    def compile(self, *arguments: Any, **keywords: Any) -> Program:
        """What the call would run."""
        job, config = self._bind(arguments, keywords)
        return self._program(job, config)

    def profile(self, *arguments: Any, **keywords: Any) -> list[Profile]:
        """Runs the call on the emulator, and gives the profile of each launch."""
        op = self.options(device="emulator", profile=True)
        op(*arguments, **keywords)
        return op.compile(*arguments, **keywords).profiles

    def candidates(
        self, *arguments: Any, multiprocessors: int | None = None, **keywords: Any
    ) -> list[Config]:
        """Values for the call's `config`, the most promising first.

        They suit the call's device, or another that has so many `multiprocessors`.
        """
        return self._bind(arguments, keywords)[0].candidates(multiprocessors)

    def tune(
        self,
        *arguments: Any,
        candidates: int | list[Config] = 16,
        executor: Executor | None = None,
        progress: bool = True,
        **keywords: Any,
    ) -> list[Trial]:
        """Times the first `candidates`, or those listed, and gives their trials, the best first.

        Later calls at these sizes use the winner, in any process. `executor` does the compiling.
        """
        job, config = self._bind(arguments, keywords)
        if config is not None:
            raise TypeError("tune chooses the config; list your own with candidates=[...]")
        ranked = job.candidates()
        if isinstance(candidates, int):
            if candidates < 1:
                raise ValueError(f"candidates is {candidates}, but must be at least 1")
            candidates = ranked[:candidates]
        configs = [ranked[0], *map(self._checked, candidates)]
        trials = run_trials(job, list(dict.fromkeys(configs)), executor, progress)
        winners.remember(job, trials[0].config)
        for op in self._siblings.values():
            op._known.clear()
            op._repeats.clear()
        return trials

    def __repr__(self) -> str:
        return f"<op {self.name}>"

    def _call(self, values: tuple[Any, ...], settings: tuple[Any, ...], config: Config) -> Any:
        torch = sys.modules.get("torch")
        if torch is not None and _is_recorded(torch, values):
            from mlir_nvgpu.ops import pytorch

            return pytorch.call(self.name, self._options, values, settings, config)
        return self.run(values, settings, config)

    def run(self, values: tuple[Any, ...], settings: tuple[Any, ...], config: Config) -> Any:
        """A call whose arguments are sorted, and which PyTorch does not record."""
        key = fingerprints(values), settings, config
        repeat = self._repeats.get(key)
        if repeat is not None:
            result = repeat.allocate()
            replay = repeat.replays.get(repeat.locate(result))
            if replay is not None and replay():
                return result
        operands, layouts = self._read(values)
        known = self._known.get(layouts := (*layouts, settings, config))
        if known is None:
            job = self._job(values, operands, settings)
            known = _keep(self._known, layouts, (job.task, self._program(job, config)))
        task, program = known
        if repeat is None:
            allocate = _allocator(values, operands, task, program.device)
            result = allocate()
            repeat = _Repeat(allocate, getattr(type(result), "data_ptr", _address), {})
        if (replay := task.launch(program, operands, result)) and None not in key[0]:
            _keep(repeat.replays, repeat.locate(result), replay, _KEPT_RESULTS)
            _keep(self._repeats, key, repeat)
        return result

    def _read(self, values: tuple[Any, ...]) -> tuple[list[Operand], Any]:
        """The operands, and all of them that a task may depend on."""
        operands: list[Operand] = []
        key: list[Any] = []
        for value in values:
            if value is None:
                operands.append(None)
                key.append(None)
            elif isinstance(value, int | float | np.generic):
                kind = int if isinstance(value, numbers.Integral) else float
                operands.append(kind(value))
                key.append(kind)
            else:
                try:
                    # PyTorch exports no tensor that requires gradients.
                    is_tracked = getattr(value, "requires_grad", False)
                    array = as_array(value.detach() if is_tracked else value)
                except TypeError as error:
                    raise TypeError(f"{self.operand_names[len(key)]}: {error}") from None
                operands.append(array)
                place = array.on_gpu and gpu_of(value)
                key.append(
                    (array.dtype, array.shape, array.byte_strides, array.address % 16, place)
                )
        return operands, key

    def _bind(self, arguments: Any, keywords: Any) -> tuple[Job, Config]:
        recorder: Any = SimpleNamespace(_call=lambda *parts: parts)
        values, settings, config = type(self).__call__(recorder, *arguments, **keywords)
        return self._job(values, self._read(values)[0], settings), config

    def _job(self, values: Any, operands: list[Operand], settings: tuple[Any, ...]) -> Job:
        task = self._task(dict(zip(self.operand_names, operands, strict=True)), *settings)
        options = self._options
        pairs = zip(values, operands, strict=True)
        gpus = sorted({gpu_of(v) for v, each in pairs if isinstance(each, Array) and each.on_gpu})
        if gpus and options.device in ("auto", "cuda"):
            options = replace(options, device=gpus[-1])
        return Job(task, operands, *_place(options))

    def _program(self, job: Job, config: Config) -> Program:
        if config is None:
            config = winners.recall(job, self.config_type) or job.candidates()[0]
        variant: Any = job.task.variant
        return _load(job.device, variant, self._checked(config), job.arch)

    def _checked(self, config: Config) -> Config:
        if not isinstance(config, self.config_type):
            raise TypeError(f"config is {config!r}, but must be like one of {self.name}.candidates")
        return config


def _address(array: object) -> int:
    return as_array(array).address


def _keep(table: dict[object, _T], key: object, value: _T, limit: int = _KEPT_CALLS) -> _T:
    if len(table) >= limit:
        table.clear()
    table[key] = value
    return value


def _allocator(
    values: tuple[Any, ...], operands: list[Operand], task: Task, device: Device
) -> Callable[[], object]:
    """Makes results of the kind of the first operand that is on a GPU, or else of the first."""
    pairs = zip(values, operands, strict=True)
    on_gpu = [(value, each) for value, each in pairs if isinstance(each, Array) and each.on_gpu]
    shape, dtype = task.shape, task.dtype
    if allocate := allocator_like(on_gpu[0][0] if on_gpu else values[0], shape, dtype):
        return allocate
    if not on_gpu:
        return functools.partial(np.empty, shape, dtype)
    # Empty, so that it names the stream and keeps no memory alive.
    model = on_gpu[0][1]._replace(shape=(0,), owner=None)

    def allocate_on_device() -> object:
        with closing(device.open_queue([model])) as queue:
            return queue.new_array(shape, dtype)

    return allocate_on_device


def _is_recorded(torch: Any, values: tuple[Any, ...]) -> bool:
    """Whether PyTorch is making a graph of the call, to compile it or for gradients."""
    if torch.compiler.is_compiling():
        return True
    if torch.is_grad_enabled():
        for value in values:
            if value is not None and getattr(value, "requires_grad", False):
                return True
    return False


@functools.cache
def _place(options: Options) -> tuple[str, Device]:
    arch = canonical_arch(options.arch or default_arch(options.device) or DEFAULT_ARCH)
    flags = {name: getattr(options, name) for name in ("check", "exact", "profile")}
    return arch, select_device(options.device, arch, **flags)


@functools.lru_cache(maxsize=512)
def _load(device: Device, *build: Any) -> Program:
    return Build(*build).program(device)
