"""The commands `nvgpu-compile` and `nvgpu-run`."""

import sys

# A Ctrl-C while the commands are still being imported gets no traceback either.
_report = sys.excepthook
sys.excepthook = lambda kind, *rest: None if kind is KeyboardInterrupt else _report(kind, *rest)
