"""The exceptions that compiling and running a program raise."""


class CompileError(Exception):
    """The compiler refused a program. The text holds its diagnostics, with their locations."""


class KernelError(Exception):
    """A kernel, or the launch of one, broke a rule of the hardware or of the program.

    `kind` names the rule ("out-of-bounds", "race", "deadlock", ...), and `output` holds what the
    kernel printed before it stopped. `address` is in the array that is at fault, if one is.
    """

    def __init__(self, kind: str, message: str, address: int | None = None) -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = message
        self.address = address
        self.output = ""

    def __str__(self) -> str:
        return self.message


class DeviceError(RuntimeError):
    """The device that was asked for is missing, or cannot run the target."""
