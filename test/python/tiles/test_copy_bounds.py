"""Each `cp.async` stops at its own source's edge, whatever counts its loop or is said of sizes."""

import numpy as np
import pytest
from testing.tile_kernels import build, kernel

MATRIX = "memref<?x?xf16, strided<[?, 1]>>"
ALIGNED = MATRIX + " {nvgpu.aligned_rows}"
SHARED, TILE = "<16x32xf16>", "tensor<16x32xf16>"
RING = f"!nvgpu.ring<2, cp_async, [{SHARED}, {SHARED}]>"
# None of these says that x has as many rows as y, while %never is false.
CLAIMS = {
    "branch": 'scf.if %never { cf.assert %same, "" }',
    "either": '%claim = arith.ori %same, %always : i1\n cf.assert %claim, ""',
    "implied": '%claim = arith.select %never, %same, %always : i1\n cf.assert %claim, ""',
    "other axis": '%claim = arith.cmpi eq, %m, %columns : index\n cf.assert %claim, ""',
    "low bits": """%low_m = arith.index_cast %m : index to i3
        %low_n = arith.index_cast %n : index to i3
        %claim = arith.cmpi eq, %low_m, %low_n : i3
        cf.assert %claim, "" """,
}


def check_copy_of_the_longer_source(claim, counter):
    source = kernel(
        {"x": ALIGNED, "y": ALIGNED, "out": MATRIX, "never": "i1", "always": "i1"},
        f"""%m = memref.dim %x, %c0 : {MATRIX}
        %n = memref.dim %y, %c0 : {MATRIX}
        %columns = memref.dim %y, %c1 : {MATRIX}
        %same = arith.cmpi eq, %m, %n : index
        {claim}
        %first = arith.constant -24 : {counter}
        %end = arith.constant 64 : {counter}
        %step = arith.constant 16 : {counter}
        %ring = nvgpu.ring.create : {RING}
        scf.for %k = %first to %end step %step : {counter} {{
          %row = arith.index_cast %k : {counter} to index
          nvgpu.ring.fill %ring from %x, %y at (%row, %c0), (%row, %c0) dims [0, 1, 0, 1]
              : {RING} from {MATRIX}, {MATRIX}
          %of_x, %of_y = nvgpu.ring.wait %ring : {RING}
          %tile = nvgpu.tile.read %of_y : !nvgpu.shared_tile{SHARED} -> {TILE}
          nvgpu.ring.release %ring : {RING}
          nvgpu.tile.store %tile, %out[%row, %c0] : {TILE} to {MATRIX}
        }}""",
    )
    x, y = np.split(np.random.default_rng(0).uniform(1, 2, (72, 32)).astype(np.float16), [32])
    out = np.full((64, 32), 7, np.float16)
    build(source)["main"](x, y, out, False, True)
    np.testing.assert_array_equal(out, np.pad(y, [(0, 24), (0, 0)]))


@pytest.mark.parametrize("claim", CLAIMS)
def test_sources_share_a_bound_only_if_it_is_asserted(claim):
    check_copy_of_the_longer_source(CLAIMS[claim], "i64")


@pytest.mark.parametrize("counter", ["i8", "i32"])
def test_narrow_counters_keep_their_sign(counter):
    check_copy_of_the_longer_source("", counter)


@pytest.mark.parametrize("width", [1, 2, 4])
@pytest.mark.parametrize(("chosen", "other"), [("all", "c0"), ("c0", "all"), ("c1", "c0")])
def test_a_chosen_count_reads_so_many_elements(width, chosen, other):
    row, shared = "memref<128xf32>", "memref<128xf32, #gpu.address_space<workgroup>>"
    source = kernel(
        {"x": row, "out": row},
        f"""%buffer = memref.get_global @buffer : {shared}
        %all = arith.constant {width} : index
        %at = arith.muli %thread, %all : index
        %is_early = arith.cmpi ult, %thread, %c8 : index
        %count = arith.select %is_early, %{chosen}, %{other} : index
        %copy = nvgpu.device_async_copy %x[%at], %buffer[%at], {width}, %count : {row} to {shared}
        %group = nvgpu.device_async_create_group %copy
        nvgpu.device_async_wait %group
        %values = vector.load %buffer[%at] : {shared}, vector<{width}xf32>
        vector.store %values, %out[%at] : {row}, vector<{width}xf32>""",
        warps=1,
    )
    x, out = np.arange(1, 129, dtype=np.float32), np.full(128, -1, np.float32)
    build(f'memref.global "private" @buffer : {shared} {{alignment = 16}}{source}')["main"](x, out)
    counts = {"c0": 0, "c1": 1, "all": width}
    thread, place = np.divmod(np.arange(32 * width), width)
    is_read = place < np.where(thread < 8, counts[chosen], counts[other])
    np.testing.assert_array_equal(out[: 32 * width], x[: 32 * width] * is_read)
