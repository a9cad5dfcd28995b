"""Where a kernel or an op runs, and how."""

from dataclasses import dataclass
from typing import Any

from mlir_nvgpu.compiler.targets import DEFAULT_ARCH, canonical_arch
from mlir_nvgpu.devices.device import Device
from mlir_nvgpu.devices.selection import default_arch, parse_device, select_device


@dataclass(frozen=True)
class Options:
    """As for `nv.compile`. With no `arch`, it is that of the GPU, or sm_90a on the emulator."""

    arch: str | None = None
    device: str = "auto"
    check: bool = True
    exact: bool = False
    profile: bool = False

    def __post_init__(self) -> None:
        parse_device(self.device)
        if self.arch is not None:
            canonical_arch(self.arch)

    def changed(self, **changes: Any) -> "Options":
        if unknown := changes.keys() - vars(self).keys():
            raise TypeError(
                f"there is no option {min(unknown)!r}; there are: {', '.join(vars(self))}"
            )
        return Options(**vars(self) | changes)

    def choose_arch(self) -> str:
        arch = self.arch or default_arch("emulator" if self.profile else self.device)
        return canonical_arch(arch or DEFAULT_ARCH)

    def choose_device(self, arch: str) -> Device:
        return select_device(
            self.device, arch, check=self.check, exact=self.exact, profile=self.profile
        )
