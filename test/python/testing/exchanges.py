"""Kernels that pass values between threads, with barriers placed by hand."""

from testing.scripting import MBARRIER, main

DATA, LINE, PAIR = "memref<64xi32>", "memref<64xi32, 3>", "memref<2x64xi32, 3>"
GROUP = "!nvgpu.device.async.token"
PUT = f"memref.store %own, %line[%thread] : {LINE}"
GET = f"%result = memref.load %line[%mirror] : {LINE}"


def exchange(body, **options):
    """`body` turns each thread's `%own` into its `%result`."""
    return main(
        {"data": DATA, "n": "index"},
        f"""
        %zero = arith.constant 0 : i32
        %linear = affine.apply affine_map<(x, y) -> (x + 32 * y)>(%thread, %ty)
        %own = memref.load %data[%linear] : {DATA}
        %mirror = arith.subi %c63, %linear : index
        %line = memref.alloc() : {LINE}
        {body}
        memref.store %result, %data[%linear] : {DATA}""",
        **options,
    )


KERNELS = {
    "transpose": exchange("""
      %square = memref.alloc() : memref<8x8xi32, 3>
      %row = arith.divui %thread, %c8 : index
      %column = arith.remui %thread, %c8 : index
      %result = scf.for %i = %c0 to %n step %c1 iter_args(%x = %own) -> i32 {
        memref.store %x, %square[%row, %column] : memref<8x8xi32, 3>
        gpu.barrier
        %y = memref.load %square[%column, %row] : memref<8x8xi32, 3>
        gpu.barrier
        %z = arith.addi %y, %own : i32
        scf.yield %z : i32
      }"""),
    "tree reduction": exchange(f"""
      {PUT}
      gpu.barrier
      scf.for %level = %c0 to %c6 step %c1 {{
        %half = arith.shrui %c32, %level : index
        %active = arith.cmpi ult, %thread, %half : index
        scf.if %active {{
          %far = arith.addi %thread, %half : index
          %x = memref.load %line[%thread] : {LINE}
          %y = memref.load %line[%far] : {LINE}
          %sum = arith.addi %x, %y : i32
          memref.store %sum, %line[%thread] : {LINE}
        }}
        gpu.barrier
      }}
      %result = memref.load %line[%c0] : {LINE}"""),
    "double buffer": exchange(f"""
      %pair = memref.alloc() : {PAIR}
      %result = scf.for %i = %c0 to %n step %c1 iter_args(%x = %own) -> i32 {{
        %slot = arith.remui %i, %c2 : index
        memref.store %x, %pair[%slot, %thread] : {PAIR}
        gpu.barrier
        %y = memref.load %pair[%slot, %mirror] : {PAIR}
        %z = arith.addi %y, %own : i32
        scf.yield %z : i32
      }}"""),
    "scan": exchange(f"""
      {PUT}
      scf.for %level = %c0 to %c6 step %c1 {{
        gpu.barrier
        %distance = arith.shli %c1, %level : index
        %active = arith.cmpi uge, %thread, %distance : index
        %y = scf.if %active -> i32 {{
          %left = arith.subi %thread, %distance : index
          %loaded = memref.load %line[%left] : {LINE}
          scf.yield %loaded : i32
        }} else {{
          scf.yield %zero : i32
        }}
        gpu.barrier
        %x = memref.load %line[%thread] : {LINE}
        %sum = arith.addi %x, %y : i32
        memref.store %sum, %line[%thread] : {LINE}
      }}
      %result = memref.load %line[%thread] : {LINE}"""),
    "broadcast": exchange(f"""
      %leader = arith.cmpi eq, %thread, %c0 : index
      scf.if %leader {{ {PUT} }}
      gpu.barrier
      %result = memref.load %line[%c0] : {LINE}"""),
    "histogram": exchange(f"""
      memref.store %zero, %line[%thread] : {LINE}
      gpu.barrier
      %number = arith.index_cast %own : i32 to index
      scf.for %i = %c0 to %n step %c1 {{
        %shifted = arith.shrui %number, %i : index
        %bin = arith.remui %shifted, %c64 : index
        %old = memref.atomic_rmw addi %own, %line[%bin] : (i32, {LINE}) -> i32
      }}
      gpu.barrier
      %result = memref.load %line[%thread] : {LINE}"""),
    "uniform branch": exchange(f"""
      %wanted = arith.cmpi ne, %n, %c0 : index
      %result = scf.if %wanted -> i32 {{
        {PUT}
        gpu.barrier
        %y = memref.load %line[%mirror] : {LINE}
        scf.yield %y : i32
      }} else {{
        scf.yield %zero : i32
      }}"""),
    "while": exchange(f"""
      %end, %result = scf.while (%i = %c0, %x = %own) : (index, i32) -> (index, i32) {{
        memref.store %x, %line[%thread] : {LINE}
        gpu.barrier
        %y = memref.load %line[%mirror] : {LINE}
        %z = arith.addi %y, %own : i32
        %more = arith.cmpi ult, %i, %n : index
        scf.condition(%more) %i, %z : index, i32
      }} do {{
      ^body(%j: index, %w: i32):
        gpu.barrier
        %next = arith.addi %j, %c1 : index
        scf.yield %next, %w : index, i32
      }}"""),
    "loop of each thread's own length": exchange(f"""
      scf.for %i = %thread to %c64 step %c64 {{ memref.store %own, %line[%i] : {LINE} }}
      gpu.barrier
      %result = scf.for %i = %c0 to %thread step %c1 iter_args(%x = %zero) -> i32 {{
        %y = memref.load %line[%i] : {LINE}
        %z = arith.addi %x, %y : i32
        scf.yield %z : i32
      }}"""),
    "vectors that overlap": exchange("""
      %long = memref.alloc() : memref<65xi32, 3>
      memref.store %own, %long[%thread] : memref<65xi32, 3>
      memref.store %zero, %long[%c64] : memref<65xi32, 3>
      gpu.barrier
      %two = vector.load %long[%thread] : memref<65xi32, 3>, vector<2xi32>
      %result = vector.reduction <add>, %two : vector<2xi32> into i32"""),
    "shifted view": exchange("""
      %long = memref.alloc() : memref<96xi32, 3>
      %view = memref.subview %long[32] [64] [1]
          : memref<96xi32, 3> to memref<64xi32, strided<[1], offset: 32>, 3>
      %lane = arith.remui %thread, %c32 : index
      memref.store %zero, %long[%lane] : memref<96xi32, 3>
      gpu.barrier
      memref.store %own, %view[%thread] : memref<64xi32, strided<[1], offset: 32>, 3>
      gpu.barrier
      %result = memref.load %long[%thread] : memref<96xi32, 3>"""),
    "views of dynamic memory": exchange(
        """
      %bytes = gpu.dynamic_shared_memory : !bytes
      %low = memref.view %bytes[%c0][] : !bytes to !words
      %high = memref.view %bytes[%c128][] : !bytes to !words
      memref.store %zero, %low[%thread] : !words
      gpu.barrier
      memref.store %own, %high[%thread] : !words
      gpu.barrier
      %result = memref.load %low[%thread] : !words""",
        shared_bytes=384,
        before="""!bytes = memref<?xi8, #gpu.address_space<workgroup>>
          !words = memref<64xi32, #gpu.address_space<workgroup>>\n""",
    ),
    "chosen buffer": exchange(f"""
      %second = memref.alloc() : {LINE}
      %first = arith.cmpi ult, %n, %c9 : index
      %chosen = arith.select %first, %line, %second : {LINE}
      memref.store %own, %chosen[%thread] : {LINE}
      gpu.barrier
      {GET}"""),
    "global named twice": exchange(
        f"""
      %once = memref.get_global @line : {LINE}
      %again = memref.get_global @line : {LINE}
      memref.store %own, %once[%thread] : {LINE}
      gpu.barrier
      %result = memref.load %again[%mirror] : {LINE}""",
        before=f'memref.global "private" @line : {LINE}\n',
    ),
    "rows of threads": exchange(
        f"""
      %top = arith.cmpi eq, %ty, %c0 : index
      scf.if %top {{ {PUT} }}
      gpu.barrier
      %result = memref.load %line[%thread] : {LINE}""",
        threads=32,
        rows=2,
    ),
    "asynchronous copy": exchange(f"""
      %token = nvgpu.device_async_copy %data[%thread], %line[%thread], 1 : {DATA} to {LINE}
      %group = nvgpu.device_async_create_group %token
      nvgpu.device_async_wait %group
      gpu.barrier
      {GET}"""),
    "call": exchange(
        f"""
      {PUT}
      gpu.barrier
      %result = func.call @get(%line, %mirror) : ({LINE}, index) -> i32""",
        before=f"""func.func private @get(%line: {LINE}, %mirror: index) -> i32 {{
          {GET}
          return %result : i32
        }}\n""",
    ),
    "one thread waits for a bulk copy": exchange(f"""
      %ready = nvgpu.mbarrier.create -> {MBARRIER}
      %leader = arith.cmpi eq, %thread, %c0 : index
      scf.if %leader {{
        %even = arith.constant false
        nvgpu.mbarrier.init %ready[%c0], %c1 : {MBARRIER}
        nvgpu.fence.proxy.async
        nvgpu.mbarrier.arrive.expect_tx %ready[%c0], %c256 : {MBARRIER}
        nvgpu.bulk.async.load %data[%c0], %line[%c0], %c64, %ready[%c0]
            : {DATA} to {LINE}, {MBARRIER}
        nvgpu.mbarrier.try_wait.parity %ready[%c0], %even, %c1000 : {MBARRIER}
      }}
      gpu.barrier
      {GET}"""),
}
# A callee may touch any shared memory, so this one may get more barriers.
COPY_IN_A_CALL = exchange(
    f"""
      %second = memref.alloc() : {LINE}
      %group = func.call @start(%data, %line, %thread) : ({DATA}, {LINE}, index) -> {GROUP}
      memref.store %own, %second[%thread] : {LINE}
      gpu.barrier
      %y = memref.load %second[%mirror] : {LINE}
      nvgpu.device_async_wait %group
      gpu.barrier
      %x = memref.load %line[%mirror] : {LINE}
      %result = arith.addi %x, %y : i32""",
    before=f"""func.func private @start(%data: {DATA}, %line: {LINE}, %i: index) -> {GROUP} {{
          %token = nvgpu.device_async_copy %data[%i], %line[%i], 1 : {DATA} to {LINE}
          %group = nvgpu.device_async_create_group %token
          return %group : {GROUP}
        }}\n""",
)
