"""Small kernels written in PTX by hand."""

import textwrap

import mlir_nvgpu as nv
import pytest

HEADER = ".version 8.7\n.target sm_90a\n.address_size 64\n"


def kernel_text(body, *, outside="", parameters="", directives=""):
    """The kernel `test(data, ...)`, in which %data is that pointer and %thread the thread's number.

    %own points at the thread's four bytes of the data. %r0, %rd0 and %p0 to 15 are free.
    """
    return f"""{HEADER}{textwrap.dedent(outside)}
.visible .entry test(.param .u64 data{parameters}) {directives}
{{
.reg .pred %p<16>;
.reg .b32 %r<16>, %thread;
.reg .b64 %rd<16>, %data, %own;
ld.param.u64 %data, [data];
mov.u32 %thread, %tid.x;
mad.wide.u32 %own, %thread, 4, %data;
{textwrap.dedent(body)}
ret;
}}
"""


def run(ptx, *arguments, grid=1, block=32, cluster=None, shared_bytes=0, **options):
    """Launches the kernel `test`, and returns its module."""
    module = nv.load_ptx(ptx, device="emulator", **options)
    shape = {"grid": grid, "block": block, "cluster": cluster, "shared_bytes": shared_bytes}
    module["test"].launch(*arguments, **shape)
    return module


def finding_of(ptx, *arguments, **launch):
    with pytest.raises(nv.KernelError) as raised:
        run(ptx, *arguments, **launch)
    return raised.value


def line_of(text, marker):
    (line,) = [number for number, line in enumerate(text.splitlines(), 1) if marker in line]
    return line
