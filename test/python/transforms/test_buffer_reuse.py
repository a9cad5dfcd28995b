import mlir_nvgpu as nv
import numpy as np
import pytest
from testing.random_kernels import check_random_kernel, random_kernel
from testing.scripting import (
    BARRIERS,
    REUSE,
    Comparison,
    Kernel,
    integers,
    main,
    transform,
    without_barriers,
)

DATA = "memref<64xi32>"


def buffer(size):
    return f"memref<{size}xi32, 3>"


def put(name, size=256):
    """Allocates `%name`, and stores there what the thread has in `%data`."""
    return f"""
      %{name} = memref.alloc() : {buffer(size)}
      %{name}_in = memref.load %data[%thread] : {DATA}
      memref.store %{name}_in, %{name}[%thread] : {buffer(size)}
      gpu.barrier"""


def get(name, size=256, source=None):
    """Adds another thread's element of `%name` to twice the thread's `%data`."""
    return f"""
      %{name}_theirs = memref.load %{source or name}[%mirror] : {buffer(size)}
      %{name}_own = memref.load %data[%thread] : {DATA}
      %{name}_twice = arith.addi %{name}_own, %{name}_own : i32
      %{name}_sum = arith.addi %{name}_twice, %{name}_theirs : i32
      memref.store %{name}_sum, %data[%thread] : {DATA}"""


def phases(body, **options):
    body = f"%mirror = arith.subi %c63, %thread : index\n{body}"
    return main({"data": DATA, "n": "index"}, body, **options)


def use(name, size=256):
    return put(name, size) + get(name, size)


# Each kernel, with the fewest bytes that it can do with.
KERNELS = {
    "one after the other": (use("a") + use("b") + use("d"), 1024),
    "two small after one large": (use("a", 512) + put("b") + use("d") + get("b"), 2048),
    "one that outlives two": (put("a") + use("b") + use("d") + get("a"), 2048),
    "overlapping": (put("a") + get("z", source="a") + put("b") + get("a") + get("b"), 2048),
    "alive through a view": (
        put("a")
        + f"\n%view = memref.subview %a[0] [64] [1] : {buffer(256)} to !part"
        + use("b", 256).replace("%b_in, %b[%thread]", "%b_in, %b[%mirror]")
        + get("z", 64, "view").replace(buffer(64), "!part"),
        2048,
    ),
    "alive through a select": (
        put("a")
        + put("b")
        + "\n%none = arith.cmpi eq, %n, %c0 : index"
        + f"\n%either = arith.select %none, %a, %b : {buffer(256)}"
        + get("y", source="a")
        + use("d")
        + get("either"),
        3072,
    ),
    "carried round a loop": (
        put("a")
        + f"""
        %b = memref.alloc() : {buffer(256)}
        scf.for %i = %c0 to %n step %c1 {{
          {get("a")}
          memref.store %a_sum, %b[%thread] : {buffer(256)}
          gpu.barrier
          {get("b")}
          gpu.barrier
        }}"""
        + use("d"),
        2048,
    ),
    "copy still in flight": (
        f"""%a = memref.alloc() : {buffer(256)}
        %token = nvgpu.device_async_copy %data[%mirror], %a[%mirror], 1 : {DATA} to {buffer(256)}
        %group = nvgpu.device_async_create_group %token
        {put("b")}
        nvgpu.device_async_wait %group
        gpu.barrier
        {get("b")}""",
        2048,
    ),
}
PART = "!part = memref<64xi32, strided<[1]>, 3>\n"


@pytest.mark.parametrize("name", KERNELS)
def test_buffers_share_bytes_only_where_their_lives_allow(name):
    body, limit = KERNELS[name]
    comparison = Comparison(phases(body, before=PART), REUSE)
    for n in (0, 3):
        comparison.check(integers(64), n)
    assert comparison.after.shared_bytes <= limit


def test_the_packed_buffer_may_pass_the_limit_on_static_memory():
    source = phases(put("a", 10000) + use("b", 10000) + get("a", 10000) + use("d", 10000))
    with pytest.raises(nv.CompileError, match="49152"):
        Kernel(source)
    packed = Kernel(transform(source, REUSE).text)
    [expected] = Kernel(source.replace("10000", "64"))(integers(64), 0)
    np.testing.assert_array_equal(packed(integers(64), 0)[0], expected)
    assert 80000 <= packed.shared_bytes < 82000


def test_the_kernels_own_dynamic_memory_is_left_alone():
    space = "#gpu.address_space<workgroup>"
    body = f"""
      %bytes = gpu.dynamic_shared_memory : memref<?xi8, {space}>
      %own = memref.view %bytes[%c0][] : memref<?xi8, {space}> to memref<64xi32, {space}>
      %first = memref.load %data[%thread] : {DATA}
      memref.store %first, %own[%thread] : memref<64xi32, {space}>
      {use("a")} {use("b")} {get("own", 64).replace(", 3>", f", {space}>")}"""
    comparison = Comparison(phases(body, shared_bytes=256), REUSE)
    comparison.check(integers(64), 0)
    assert comparison.after.shared_bytes < comparison.before.shared_bytes


@pytest.mark.parametrize("seed", range(6))
def test_random_kernels_shrink_and_keep_their_results(seed):
    source = random_kernel(100 + seed)
    steps = (BARRIERS, REUSE) if seed % 2 else (REUSE, BARRIERS)
    comparison = Comparison(source, *steps, start=without_barriers(source))
    check_random_kernel(comparison)
    assert comparison.after.shared_bytes <= comparison.before.shared_bytes // 2
