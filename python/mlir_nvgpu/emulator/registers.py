"""Numbers the registers that a kernel uses, the special ones among them."""

from mlir_nvgpu.emulator.syntax import PtxError, Variable

_SPECIAL_BITS = {"%clock64": 64, "%globaltimer": 64, "%gridid": 64, "%is_explicit_cluster": 1}
_COMPONENTS = {letter: index % 4 for index, letter in enumerate("xyzwrgba")}


class RegisterFile:
    def __init__(self) -> None:
        self.bits: list[int] = []
        self.specials: dict[str, int] = {}

    def allocate(self, variable: Variable) -> int:
        """The first of as many registers as the variable has lanes."""
        self.bits += [variable.bits] * variable.lanes
        return len(self.bits) - variable.lanes

    def special(self, name: str) -> int:
        """For a name that nothing declares. The core refuses those that it does not know."""
        if name not in self.specials:
            if not name.startswith("%"):
                raise PtxError(f"'{name}' is not declared")
            self.specials[name] = len(self.bits)
            self.bits.append(_SPECIAL_BITS.get(name, 32))
        return self.specials[name]


def select_lanes(variable: Variable, first: int, component: str) -> range:
    """The registers that `v` or `v.y` stands for."""
    if not component:
        return range(first, first + variable.lanes)
    lane = _COMPONENTS.get(component, variable.lanes)
    if variable.lanes == 1 or lane >= variable.lanes:
        raise PtxError(f"the register has no component '.{component}'")
    return range(first + lane, first + lane + 1)
