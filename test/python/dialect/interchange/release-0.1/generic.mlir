"builtin.module"() ({
  "func.func"() <{function_type = (memref<?xi32>, index, i32, i32) -> (), sym_name = "atomic"}> ({
  ^bb0(%arg150: memref<?xi32>, %arg151: index, %arg152: i32, %arg153: i32):
    %76 = "nvgpu.atomic"(%arg150, %arg151, %arg153) <{kind = #nvgpu<atomic_kind add>, operandSegmentSizes = array<i32: 1, 1, 1, 0>}> : (memref<?xi32>, index, i32) -> i32
    %77 = "nvgpu.atomic"(%arg150, %arg151, %arg152, %arg153) <{kind = #nvgpu<atomic_kind cas>, operandSegmentSizes = array<i32: 1, 1, 1, 1>}> : (memref<?xi32>, index, i32, i32) -> i32
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (memref<?xf32>, memref<256xf32, 3>, !nvgpu.mbarrier.group<memorySpace = 3 : i64>, index, index) -> (), sym_name = "bulk_async_load"}> ({
  ^bb0(%arg145: memref<?xf32>, %arg146: memref<256xf32, 3>, %arg147: !nvgpu.mbarrier.group<memorySpace = 3 : i64>, %arg148: index, %arg149: index):
    %75 = "arith.constant"() <{value = 0 : index}> : () -> index
    "nvgpu.bulk.async.load"(%arg145, %arg148, %arg146, %75, %arg149, %arg147, %75) <{operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 1, 1, 0, 0>}> : (memref<?xf32>, index, memref<256xf32, 3>, index, index, !nvgpu.mbarrier.group<memorySpace = 3 : i64>, index) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (memref<256xf32, 3>, memref<?xf32>, index, index) -> (), sym_name = "bulk_async_store"}> ({
  ^bb0(%arg141: memref<256xf32, 3>, %arg142: memref<?xf32>, %arg143: index, %arg144: index):
    %74 = "arith.constant"() <{value = 0 : index}> : () -> index
    "nvgpu.bulk.async.store"(%arg141, %74, %arg142, %arg143, %arg144) <{operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 0>}> : (memref<256xf32, 3>, index, memref<?xf32>, index, index) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "cluster_arrive"}> ({
    "nvgpu.cluster.arrive"() <{relaxed}> : () -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "cluster_wait"}> ({
    "nvgpu.cluster.arrive"() : () -> ()
    "nvgpu.cluster.wait"() : () -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (memref<?xf16>, memref<64xf16, 3>, index, index) -> (), sym_name = "device_async_copy"}> ({
  ^bb0(%arg137: memref<?xf16>, %arg138: memref<64xf16, 3>, %arg139: index, %arg140: index):
    %73 = "nvgpu.device_async_copy"(%arg138, %arg139, %arg137, %arg139, %arg140) <{bypassL1, dstElements = 8 : index, operandSegmentSizes = array<i32: 1, 1, 1, 1, 1>}> : (memref<64xf16, 3>, index, memref<?xf16>, index, index) -> !nvgpu.device.async.token
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.device.async.token) -> (), sym_name = "device_async_create_group"}> ({
  ^bb0(%arg136: !nvgpu.device.async.token):
    %72 = "nvgpu.device_async_create_group"(%arg136) : (!nvgpu.device.async.token) -> !nvgpu.device.async.token
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.device.async.token) -> (), sym_name = "device_async_wait"}> ({
  ^bb0(%arg135: !nvgpu.device.async.token):
    "nvgpu.device_async_wait"(%arg135) <{numGroups = 2 : i32}> : (!nvgpu.device.async.token) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (memref<?x?xf32>, index, index) -> (), sym_name = "each_warp"}> ({
  ^bb0(%arg132: memref<?x?xf32>, %arg133: index, %arg134: index):
    "nvgpu.each_warp"() ({
      %71 = "arith.constant"() <{value = dense<0.000000e+00> : tensor<16x16xf32>}> : () -> tensor<16x16xf32>
      "nvgpu.tile.store"(%71, %arg132, %arg133, %arg134) : (tensor<16x16xf32>, memref<?x?xf32>, index, index) -> ()
      "nvgpu.yield"() : () -> ()
    }) : () -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "elect"}> ({
    %70 = "nvgpu.elect"() : () -> i1
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "fence"}> ({
    "nvgpu.fence"() : () -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "fence_mbarrier_init"}> ({
    "nvgpu.fence.mbarrier.init"() : () -> ()
    "nvgpu.cluster.arrive"() <{relaxed}> : () -> ()
    "nvgpu.cluster.wait"() : () -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "fence_proxy_async"}> ({
    "nvgpu.fence.proxy.async"() : () -> ()
    "gpu.barrier"() : () -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (memref<16x16xf16, 3>, index, index) -> (), sym_name = "ldmatrix"}> ({
  ^bb0(%arg129: memref<16x16xf16, 3>, %arg130: index, %arg131: index):
    %69 = "nvgpu.ldmatrix"(%arg129, %arg130, %arg131) <{numTiles = 4 : i32, transpose = false}> : (memref<16x16xf16, 3>, index, index) -> vector<4x2xf16>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (memref<?xf16>, index, i1) -> (), sym_name = "load"}> ({
  ^bb0(%arg126: memref<?xf16>, %arg127: index, %arg128: i1):
    %68 = "nvgpu.load"(%arg126, %arg127, %arg128) <{operandSegmentSizes = array<i32: 1, 1, 1>}> : (memref<?xf16>, index, i1) -> vector<8xf16>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (index, index, index) -> (), sym_name = "locate_tile"}> ({
  ^bb0(%arg123: index, %arg124: index, %arg125: index):
    %67:2 = "nvgpu.locate_tile"(%arg123, %arg124, %arg125) <{band = 8 : i64}> : (index, index, index) -> (index, index)
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.mbarrier.group<memorySpace = 3 : i64>, index) -> (), sym_name = "mbarrier_arrive"}> ({
  ^bb0(%arg121: !nvgpu.mbarrier.group<memorySpace = 3 : i64>, %arg122: index):
    %66 = "nvgpu.mbarrier.arrive"(%arg121, %arg122) : (!nvgpu.mbarrier.group<memorySpace = 3 : i64>, index) -> !nvgpu.mbarrier.token
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.mbarrier.group<memorySpace = 3 : i64>, index, index) -> (), sym_name = "mbarrier_arrive_expect_tx"}> ({
  ^bb0(%arg118: !nvgpu.mbarrier.group<memorySpace = 3 : i64>, %arg119: index, %arg120: index):
    "nvgpu.mbarrier.arrive.expect_tx"(%arg118, %arg120, %arg119) : (!nvgpu.mbarrier.group<memorySpace = 3 : i64>, index, index) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.mbarrier.group<memorySpace = 3 : i64>, index, index) -> (), sym_name = "mbarrier_arrive_nocomplete"}> ({
  ^bb0(%arg115: !nvgpu.mbarrier.group<memorySpace = 3 : i64>, %arg116: index, %arg117: index):
    %65 = "nvgpu.mbarrier.arrive.nocomplete"(%arg115, %arg116, %arg117) : (!nvgpu.mbarrier.group<memorySpace = 3 : i64>, index, index) -> !nvgpu.mbarrier.token
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.mbarrier.group<memorySpace = 3 : i64>, index, index, i1) -> (), sym_name = "mbarrier_arrive_remote"}> ({
  ^bb0(%arg111: !nvgpu.mbarrier.group<memorySpace = 3 : i64>, %arg112: index, %arg113: index, %arg114: i1):
    "nvgpu.mbarrier.arrive.remote"(%arg111, %arg112, %arg113, %arg114) : (!nvgpu.mbarrier.group<memorySpace = 3 : i64>, index, index, i1) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "mbarrier_create"}> ({
    %64 = "nvgpu.mbarrier.create"() : () -> !nvgpu.mbarrier.group<memorySpace = 3 : i64, num_barriers = 4>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.mbarrier.group<memorySpace = 3 : i64>, index) -> (), sym_name = "mbarrier_get"}> ({
  ^bb0(%arg109: !nvgpu.mbarrier.group<memorySpace = 3 : i64>, %arg110: index):
    %63 = "nvgpu.mbarrier.get"(%arg109, %arg110) : (!nvgpu.mbarrier.group<memorySpace = 3 : i64>, index) -> i32
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.mbarrier.group<memorySpace = 3 : i64>, index, index, i1) -> (), sym_name = "mbarrier_init"}> ({
  ^bb0(%arg105: !nvgpu.mbarrier.group<memorySpace = 3 : i64>, %arg106: index, %arg107: index, %arg108: i1):
    "nvgpu.mbarrier.init"(%arg105, %arg107, %arg106, %arg108) : (!nvgpu.mbarrier.group<memorySpace = 3 : i64>, index, index, i1) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.mbarrier.group<memorySpace = 3 : i64>, index, !nvgpu.mbarrier.token) -> (), sym_name = "mbarrier_test_wait"}> ({
  ^bb0(%arg102: !nvgpu.mbarrier.group<memorySpace = 3 : i64>, %arg103: index, %arg104: !nvgpu.mbarrier.token):
    %62 = "nvgpu.mbarrier.test.wait"(%arg102, %arg104, %arg103) : (!nvgpu.mbarrier.group<memorySpace = 3 : i64>, !nvgpu.mbarrier.token, index) -> i1
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.mbarrier.group<memorySpace = 3 : i64>, index, i1) -> (), sym_name = "mbarrier_try_wait"}> ({
  ^bb0(%arg99: !nvgpu.mbarrier.group<memorySpace = 3 : i64>, %arg100: index, %arg101: i1):
    %61 = "nvgpu.mbarrier.try_wait"(%arg99, %arg100, %arg101) : (!nvgpu.mbarrier.group<memorySpace = 3 : i64>, index, i1) -> i1
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.mbarrier.group<memorySpace = 3 : i64>, index, i1) -> (), sym_name = "mbarrier_try_wait_parity"}> ({
  ^bb0(%arg96: !nvgpu.mbarrier.group<memorySpace = 3 : i64>, %arg97: index, %arg98: i1):
    %60 = "arith.constant"() <{value = 10000000 : index}> : () -> index
    "nvgpu.mbarrier.try_wait.parity"(%arg96, %arg98, %60, %arg97) : (!nvgpu.mbarrier.group<memorySpace = 3 : i64>, i1, index, index) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (vector<4x2xf16>, vector<4x2xf16>, vector<2x2xf32>, vector<2xi16>) -> (), sym_name = "mma_sp_sync"}> ({
  ^bb0(%arg92: vector<4x2xf16>, %arg93: vector<4x2xf16>, %arg94: vector<2x2xf32>, %arg95: vector<2xi16>):
    %59 = "nvgpu.mma.sp.sync"(%arg92, %arg93, %arg94, %arg95) <{mmaShape = [16, 8, 32], sparsitySelector = 0 : i32}> : (vector<4x2xf16>, vector<4x2xf16>, vector<2x2xf32>, vector<2xi16>) -> vector<2x2xf32>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf32>) -> (), sym_name = "mma_sync"}> ({
  ^bb0(%arg89: vector<4x2xf16>, %arg90: vector<2x2xf16>, %arg91: vector<2x2xf32>):
    %58 = "nvgpu.mma.sync"(%arg89, %arg90, %arg91) <{mmaShape = [16, 8, 16]}> : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (index, index) -> (), sym_name = "named_barrier_arrive"}> ({
  ^bb0(%arg87: index, %arg88: index):
    "nvgpu.named_barrier.arrive"(%arg87, %arg88) : (index, index) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (index, index) -> (), sym_name = "named_barrier_sync"}> ({
  ^bb0(%arg85: index, %arg86: index):
    "nvgpu.named_barrier.sync"(%arg85, %arg86) : (index, index) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (vector<2xf32>) -> (), sym_name = "rcp"}> ({
  ^bb0(%arg84: vector<2xf32>):
    %57 = "nvgpu.rcp"(%arg84) <{ftz, rounding = #nvgpu<rcp_rounding_mode approx>}> : (vector<2xf32>) -> vector<2xf32>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "ring_create"}> ({
    %56 = "nvgpu.ring.create"() : () -> !nvgpu.ring<4, tma, [<128x64xf16>, <64x256xf16>]>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.ring<4, tma, [<128x64xf16>, <64x256xf16>]>, memref<?x?xf16>, memref<?x?xf16>, index, index, index) -> (), sym_name = "ring_fill"}> ({
  ^bb0(%arg78: !nvgpu.ring<4, tma, [<128x64xf16>, <64x256xf16>]>, %arg79: memref<?x?xf16>, %arg80: memref<?x?xf16>, %arg81: index, %arg82: index, %arg83: index):
    "nvgpu.ring.fill"(%arg78, %arg79, %arg80, %arg81, %arg83, %arg82, %arg83) <{dims = array<i64: 0, 1, 1, 0>, operandSegmentSizes = array<i32: 1, 2, 4, 0>, ranks = array<i32: 2, 2>}> : (!nvgpu.ring<4, tma, [<128x64xf16>, <64x256xf16>]>, memref<?x?xf16>, memref<?x?xf16>, index, index, index, index) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.ring<2, registers, [<64x64xf32>]>) -> (), sym_name = "ring_release"}> ({
  ^bb0(%arg77: !nvgpu.ring<2, registers, [<64x64xf32>]>):
    "nvgpu.ring.release"(%arg77) : (!nvgpu.ring<2, registers, [<64x64xf32>]>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.ring<4, tma, [<64x64xf16>]>, index) -> (), sym_name = "ring_skip"}> ({
  ^bb0(%arg75: !nvgpu.ring<4, tma, [<64x64xf16>]>, %arg76: index):
    "nvgpu.ring.skip"(%arg75, %arg76) : (!nvgpu.ring<4, tma, [<64x64xf16>]>, index) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.ring<3, cp_async, [<128x32xf16>, <32x128xf16>]>) -> (), sym_name = "ring_wait"}> ({
  ^bb0(%arg74: !nvgpu.ring<3, cp_async, [<128x32xf16>, <32x128xf16>]>):
    %55:2 = "nvgpu.ring.wait"(%arg74) <{ahead = 1 : i64}> : (!nvgpu.ring<3, cp_async, [<128x32xf16>, <32x128xf16>]>) -> (!nvgpu.shared_tile<128x32xf16>, !nvgpu.shared_tile<32x128xf16>)
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "role"}> ({
    "nvgpu.role"() <{first = 0 : i64, registers = 232 : i64, warps = 8 : i64}> ({
      "nvgpu.yield"() : () -> ()
    }) : () -> ()
    "nvgpu.role"() <{first = 8 : i64, registers = 40 : i64, warps = 4 : i64}> ({
      "nvgpu.yield"() : () -> ()
    }) : () -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "setmaxnreg"}> ({
    "nvgpu.setmaxnreg"() <{action = #nvgpu<register_action decrease>, count = 40 : i32}> : () -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (vector<4x2xf16>, memref<16x16xf16, 3>, index, index) -> (), sym_name = "stmatrix"}> ({
  ^bb0(%arg70: vector<4x2xf16>, %arg71: memref<16x16xf16, 3>, %arg72: index, %arg73: index):
    "nvgpu.stmatrix"(%arg70, %arg71, %arg72, %arg73) <{transpose = false}> : (vector<4x2xf16>, memref<16x16xf16, 3>, index, index) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (vector<8xf16>, memref<?xf16>, index, i1) -> (), sym_name = "store"}> ({
  ^bb0(%arg66: vector<8xf16>, %arg67: memref<?xf16>, %arg68: index, %arg69: i1):
    "nvgpu.store"(%arg66, %arg67, %arg68, %arg69) <{operandSegmentSizes = array<i32: 1, 1, 1, 1>}> : (vector<8xf16>, memref<?xf16>, index, i1) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "team_sync"}> ({
    "nvgpu.team.sync"() <{fence}> : () -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<1x32xf32>) -> (), sym_name = "tile_broadcast"}> ({
  ^bb0(%arg65: tensor<1x32xf32>):
    %54 = "nvgpu.tile.broadcast"(%arg65) : (tensor<1x32xf32>) -> tensor<64x32xf32>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<8x32xf32>) -> (), sym_name = "tile_convert_layout"}> ({
  ^bb0(%arg64: tensor<8x32xf32>):
    %53 = "nvgpu.tile.convert_layout"(%arg64) : (tensor<8x32xf32>) -> tensor<8x32xf32, #nvgpu.layout<[0, 1], [0, 2], [0, 4], [0, 8], [0, 16]>>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<64x32xf16>, !nvgpu.shared_tile<32x64xf16>, tensor<64x64xf32>) -> (), sym_name = "tile_dot"}> ({
  ^bb0(%arg61: tensor<64x32xf16>, %arg62: !nvgpu.shared_tile<32x64xf16>, %arg63: tensor<64x64xf32>):
    %52 = "nvgpu.tile.dot"(%arg61, %arg62, %arg63) <{mmaShape = array<i64: 16, 8, 16>, unit = #nvgpu<dot_unit mma_sync>}> : (tensor<64x32xf16>, !nvgpu.shared_tile<32x64xf16>, tensor<64x64xf32>) -> tensor<64x64xf32>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "tile_iota"}> ({
    %51 = "nvgpu.tile.iota"() : () -> tensor<1x64xi32>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<1x1xf32>) -> (), sym_name = "tile_item"}> ({
  ^bb0(%arg60: tensor<1x1xf32>):
    %50 = "nvgpu.tile.item"(%arg60) : (tensor<1x1xf32>) -> f32
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (memref<?x?xf16>, memref<?xf32>, index, index) -> (), sym_name = "tile_load"}> ({
  ^bb0(%arg56: memref<?x?xf16>, %arg57: memref<?xf32>, %arg58: index, %arg59: index):
    %47 = "nvgpu.tile.load"(%arg56, %arg58, %arg59) : (memref<?x?xf16>, index, index) -> tensor<64x32xf16>
    %48 = "nvgpu.tile.load"(%arg56, %arg58, %arg59) <{dims = array<i64: 1, 0>}> : (memref<?x?xf16>, index, index) -> tensor<32x64xf16>
    %49 = "nvgpu.tile.load"(%arg57, %arg59) : (memref<?xf32>, index) -> tensor<1x32xf32>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (memref<?xf32>, tensor<1x64xindex>) -> (), sym_name = "tile_map"}> ({
  ^bb0(%arg53: memref<?xf32>, %arg54: tensor<1x64xindex>):
    %45 = "nvgpu.tile.map"(%arg54) ({
    ^bb0(%arg55: index):
      %46 = "memref.load"(%arg53, %arg55) : (memref<?xf32>, index) -> f32
      "nvgpu.yield"(%46) : (f32) -> ()
    }) : (tensor<1x64xindex>) -> tensor<1x64xf32>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.shared_tile<64x128xf16>) -> (), sym_name = "tile_read"}> ({
  ^bb0(%arg52: !nvgpu.shared_tile<64x128xf16>):
    %44 = "nvgpu.tile.read"(%arg52) : (!nvgpu.shared_tile<64x128xf16>) -> tensor<64x128xf16>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<64x128xf32>) -> (), sym_name = "tile_reduce"}> ({
  ^bb0(%arg49: tensor<64x128xf32>):
    %42 = "nvgpu.tile.reduce"(%arg49) ({
    ^bb0(%arg50: f32, %arg51: f32):
      %43 = "arith.maximumf"(%arg50, %arg51) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32
      "nvgpu.yield"(%43) : (f32) -> ()
    }) : (tensor<64x128xf32>) -> tensor<64x1xf32>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<64x128xf16>) -> (), sym_name = "tile_share"}> ({
  ^bb0(%arg48: tensor<64x128xf16>):
    %41 = "nvgpu.tile.share"(%arg48) : (tensor<64x128xf16>) -> !nvgpu.shared_tile<64x128xf16>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<64x256xf32>) -> (), sym_name = "tile_slice"}> ({
  ^bb0(%arg47: tensor<64x256xf32>):
    %40 = "nvgpu.tile.slice"(%arg47) <{column = 128 : i64, row = 0 : i64}> : (tensor<64x256xf32>) -> tensor<64x64xf32>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<64x32xf16>, memref<?x?xf16>, index, index) -> (), sym_name = "tile_store"}> ({
  ^bb0(%arg43: tensor<64x32xf16>, %arg44: memref<?x?xf16>, %arg45: index, %arg46: index):
    "nvgpu.tile.store"(%arg43, %arg44, %arg45, %arg46) : (tensor<64x32xf16>, memref<?x?xf16>, index, index) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (tensor<64x32xf16>) -> (), sym_name = "tile_transpose"}> ({
  ^bb0(%arg42: tensor<64x32xf16>):
    %39 = "nvgpu.tile.transpose"(%arg42) : (tensor<64x32xf16>) -> tensor<32x64xf16>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.shared_tile<128x64xf16>) -> (), sym_name = "tile_transpose_shared"}> ({
  ^bb0(%arg41: !nvgpu.shared_tile<128x64xf16>):
    %38 = "nvgpu.tile.transpose_shared"(%arg41) : (!nvgpu.shared_tile<128x64xf16>) -> !nvgpu.shared_tile<64x128xf16>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.tensormap.descriptor<tensor = memref<128x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>, !nvgpu.mbarrier.group<memorySpace = 3 : i64, num_barriers = 4>, memref<128x64xf16, 3>, index, index, index) -> (), sym_name = "tma_async_load"}> ({
  ^bb0(%arg35: !nvgpu.tensormap.descriptor<tensor = memref<128x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>, %arg36: !nvgpu.mbarrier.group<memorySpace = 3 : i64, num_barriers = 4>, %arg37: memref<128x64xf16, 3>, %arg38: index, %arg39: index, %arg40: index):
    "nvgpu.tma.async.load"(%arg37, %arg36, %arg35, %arg39, %arg38, %arg40) <{operandSegmentSizes = array<i32: 1, 1, 1, 2, 1, 0, 0>}> : (memref<128x64xf16, 3>, !nvgpu.mbarrier.group<memorySpace = 3 : i64, num_barriers = 4>, !nvgpu.tensormap.descriptor<tensor = memref<128x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>, index, index, index) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.tensormap.descriptor<tensor = memref<64x32xf32, 3>, swizzle = none, l2promo = none, oob = zero, interleave = none>, memref<64x32xf32, 3>, index, index) -> (), sym_name = "tma_async_store"}> ({
  ^bb0(%arg31: !nvgpu.tensormap.descriptor<tensor = memref<64x32xf32, 3>, swizzle = none, l2promo = none, oob = zero, interleave = none>, %arg32: memref<64x32xf32, 3>, %arg33: index, %arg34: index):
    "nvgpu.tma.async.store"(%arg32, %arg31, %arg34, %arg33) <{operandSegmentSizes = array<i32: 1, 1, 2, 0>, reduce = #nvgpu<tma_reduce add>}> : (memref<64x32xf32, 3>, !nvgpu.tensormap.descriptor<tensor = memref<64x32xf32, 3>, swizzle = none, l2promo = none, oob = zero, interleave = none>, index, index) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (memref<*xf16>) -> (), sym_name = "tma_create_descriptor"}> ({
  ^bb0(%arg30: memref<*xf16>):
    %35 = "arith.constant"() <{value = 128 : index}> : () -> index
    %36 = "arith.constant"() <{value = 64 : index}> : () -> index
    %37 = "nvgpu.tma.create.descriptor"(%arg30, %35, %36) : (memref<*xf16>, index, index) -> !nvgpu.tensormap.descriptor<tensor = memref<128x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.tensormap.descriptor<tensor = memref<64xf32, 3>, swizzle = none, l2promo = none, oob = zero, interleave = none>) -> (), sym_name = "tma_fence_descriptor"}> ({
  ^bb0(%arg29: !nvgpu.tensormap.descriptor<tensor = memref<64xf32, 3>, swizzle = none, l2promo = none, oob = zero, interleave = none>):
    "nvgpu.tma.fence.descriptor"(%arg29) : (!nvgpu.tensormap.descriptor<tensor = memref<64xf32, 3>, swizzle = none, l2promo = none, oob = zero, interleave = none>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.tensormap.descriptor<tensor = memref<64xf32, 3>, swizzle = none, l2promo = none, oob = zero, interleave = none>, i1) -> (), sym_name = "tma_prefetch_descriptor"}> ({
  ^bb0(%arg27: !nvgpu.tensormap.descriptor<tensor = memref<64xf32, 3>, swizzle = none, l2promo = none, oob = zero, interleave = none>, %arg28: i1):
    "nvgpu.tma.prefetch.descriptor"(%arg27, %arg28) : (!nvgpu.tensormap.descriptor<tensor = memref<64xf32, 3>, swizzle = none, l2promo = none, oob = zero, interleave = none>, i1) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "tma_store_commit"}> ({
    "nvgpu.tma.store.commit"() : () -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "tma_store_wait"}> ({
    "nvgpu.tma.store.wait"() <{pending = 1 : i64, read}> : () -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "turn_pass"}> ({
    "nvgpu.turn.take"() : () -> ()
    "nvgpu.turn.pass"() : () -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "turn_take"}> ({
    "nvgpu.turn.take"() : () -> ()
    "nvgpu.turn.pass"() : () -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "warp_barrier"}> ({
    "nvgpu.warp_barrier"() : () -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (vector<2x32xf32>) -> (), sym_name = "warpgroup_accumulator_from_vector"}> ({
  ^bb0(%arg26: vector<2x32xf32>):
    %34 = "nvgpu.warpgroup.accumulator.from_vector"(%arg26) : (vector<2x32xf32>) -> !nvgpu.warpgroup.accumulator<fragmented = vector<64x128xf32>>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.warpgroup.accumulator<fragmented = vector<64x128xf32>>) -> (), sym_name = "warpgroup_accumulator_to_vector"}> ({
  ^bb0(%arg25: !nvgpu.warpgroup.accumulator<fragmented = vector<64x128xf32>>):
    %32 = "nvgpu.warpgroup.accumulator.to_vector"(%arg25) : (!nvgpu.warpgroup.accumulator<fragmented = vector<64x128xf32>>) -> vector<2x32xf32>
    %33 = "math.exp2"(%32) <{fastmath = #arith.fastmath<none>}> : (vector<2x32xf32>) -> vector<2x32xf32>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (memref<64x64xf16, 3>, !nvgpu.tensormap.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>, memref<4x64x32xf16, 3>) -> (), sym_name = "warpgroup_generate_descriptor"}> ({
  ^bb0(%arg22: memref<64x64xf16, 3>, %arg23: !nvgpu.tensormap.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>, %arg24: memref<4x64x32xf16, 3>):
    %30 = "nvgpu.warpgroup.generate.descriptor"(%arg22, %arg23) : (memref<64x64xf16, 3>, !nvgpu.tensormap.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>) -> !nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>>
    %31 = "nvgpu.warpgroup.generate.descriptor"(%arg24) : (memref<4x64x32xf16, 3>) -> !nvgpu.warpgroup.descriptor<tensor = memref<64x128xf16, 3>, swizzle = swizzle_64b>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>>, vector<2x16xf16>, !nvgpu.warpgroup.descriptor<tensor = memref<64x256xf16, 3>>, !nvgpu.warpgroup.accumulator<fragmented = vector<64x256xf32>>, i1) -> (), sym_name = "warpgroup_mma"}> ({
  ^bb0(%arg17: !nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>>, %arg18: vector<2x16xf16>, %arg19: !nvgpu.warpgroup.descriptor<tensor = memref<64x256xf16, 3>>, %arg20: !nvgpu.warpgroup.accumulator<fragmented = vector<64x256xf32>>, %arg21: i1):
    %28 = "nvgpu.warpgroup.mma"(%arg17, %arg19, %arg20, %arg21) <{transposeB}> : (!nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>>, !nvgpu.warpgroup.descriptor<tensor = memref<64x256xf16, 3>>, !nvgpu.warpgroup.accumulator<fragmented = vector<64x256xf32>>, i1) -> !nvgpu.warpgroup.accumulator<fragmented = vector<64x256xf32>>
    %29 = "nvgpu.warpgroup.mma"(%arg18, %arg19, %28) <{transposeB}> : (vector<2x16xf16>, !nvgpu.warpgroup.descriptor<tensor = memref<64x256xf16, 3>>, !nvgpu.warpgroup.accumulator<fragmented = vector<64x256xf32>>) -> !nvgpu.warpgroup.accumulator<fragmented = vector<64x256xf32>>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "warpgroup_mma_init_accumulator"}> ({
    %27 = "nvgpu.warpgroup.mma.init.accumulator"() : () -> !nvgpu.warpgroup.accumulator<fragmented = vector<64x256xf32>>
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.warpgroup.accumulator<fragmented = vector<64x128xf32>>, memref<?x?xbf16>, memref<2x64x64xf16, 3>) -> (), sym_name = "warpgroup_mma_store"}> ({
  ^bb0(%arg14: !nvgpu.warpgroup.accumulator<fragmented = vector<64x128xf32>>, %arg15: memref<?x?xbf16>, %arg16: memref<2x64x64xf16, 3>):
    "nvgpu.warpgroup.mma.store"(%arg14, %arg15) : (!nvgpu.warpgroup.accumulator<fragmented = vector<64x128xf32>>, memref<?x?xbf16>) -> ()
    "nvgpu.warpgroup.mma.store"(%arg14, %arg16) <{swizzle = #nvgpu<swizzle swizzle_128b>}> : (!nvgpu.warpgroup.accumulator<fragmented = vector<64x128xf32>>, memref<2x64x64xf16, 3>) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (!nvgpu.warpgroup.accumulator<fragmented = vector<64x128xf32>>) -> (), sym_name = "warpgroup_mma_wait"}> ({
  ^bb0(%arg13: !nvgpu.warpgroup.accumulator<fragmented = vector<64x128xf32>>):
    %26 = "nvgpu.warpgroup.mma.wait"(%arg13) <{pending = 1 : i64}> : (!nvgpu.warpgroup.accumulator<fragmented = vector<64x128xf32>>) -> !nvgpu.warpgroup.accumulator<fragmented = vector<64x128xf32>>
    "nvgpu.warpgroup.mma.wait"() <{pending = 0 : i64}> : () -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = () -> (), sym_name = "yield"}> ({
    "nvgpu.each_warp"() ({
      "nvgpu.yield"() : () -> ()
    }) : () -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (vector<4x4xi8>, vector<2x4xi8>, vector<2x2xi32>, vector<4x1xf32>, vector<2x1xf32>, vector<2x2xf32>, !nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>>, !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>, memref<64x64xf16, 3>, !nvgpu.tensormap.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>, index, i1) -> (), sym_name = "extras"}> ({
  ^bb0(%arg1: vector<4x4xi8>, %arg2: vector<2x4xi8>, %arg3: vector<2x2xi32>, %arg4: vector<4x1xf32>, %arg5: vector<2x1xf32>, %arg6: vector<2x2xf32>, %arg7: !nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>>, %arg8: !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>, %arg9: memref<64x64xf16, 3>, %arg10: !nvgpu.tensormap.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>, %arg11: index, %arg12: i1):
    %20 = "nvgpu.mma.sync"(%arg1, %arg2, %arg3) <{mmaShape = [16, 8, 32], wrap}> : (vector<4x4xi8>, vector<2x4xi8>, vector<2x2xi32>) -> vector<2x2xi32>
    %21 = "nvgpu.mma.sync"(%arg4, %arg5, %arg6) <{mmaShape = [16, 8, 8], tf32Enabled}> : (vector<4x1xf32>, vector<2x1xf32>, vector<2x2xf32>) -> vector<2x2xf32>
    %22 = "nvgpu.warpgroup.mma"(%arg7, %arg7, %arg8) : (!nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>>, !nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>>, !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>) -> !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>
    %23 = "nvgpu.warpgroup.mma"(%arg7, %arg7, %arg8) <{noWait}> : (!nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>>, !nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>>, !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>) -> !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>
    %24 = "nvgpu.warpgroup.mma"(%arg7, %arg7, %arg8) <{transposeA}> : (!nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>>, !nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>>, !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>) -> !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>
    %25 = "nvgpu.warpgroup.mma"(%arg7, %arg7, %arg8) <{noWait, transposeB, waitGroup = 0 : i64}> : (!nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>>, !nvgpu.warpgroup.descriptor<tensor = memref<64x64xf16, 3>>, !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>) -> !nvgpu.warpgroup.accumulator<fragmented = vector<64x64xf32>>
    "nvgpu.tma.async.store"(%arg9, %arg10, %arg11, %arg11) <{operandSegmentSizes = array<i32: 1, 1, 2, 0>}> : (memref<64x64xf16, 3>, !nvgpu.tensormap.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>, index, index) -> ()
    "nvgpu.tma.async.store"(%arg9, %arg10, %arg11, %arg11, %arg12) <{operandSegmentSizes = array<i32: 1, 1, 2, 1>}> : (memref<64x64xf16, 3>, !nvgpu.tensormap.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>, index, index, i1) -> ()
    "nvgpu.tma.async.store"(%arg9, %arg10, %arg11, %arg11, %arg12) <{operandSegmentSizes = array<i32: 1, 1, 2, 1>, reduce = #nvgpu<tma_reduce max>}> : (memref<64x64xf16, 3>, !nvgpu.tensormap.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>, index, index, i1) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "builtin.module"() ({
    "transform.named_sequence"() <{arg_attrs = [{transform.readonly}], function_type = (!transform.any_op) -> (), sym_name = "steps"}> ({
    ^bb0(%arg0: !transform.any_op):
      "transform.nvgpu.bufferize"(%arg0) : (!transform.any_op) -> ()
      "transform.nvgpu.offload"(%arg0) : (!transform.any_op) -> ()
      %0 = "transform.nvgpu.match_contractions"(%arg0) : (!transform.any_op) -> !transform.any_op
      %1 = "transform.nvgpu.create_async_groups"(%0) <{bypass_l1}> : (!transform.any_op) -> !transform.any_op
      %2 = "transform.nvgpu.tile_result"(%1) <{m = 64 : i64, n = 128 : i64}> : (!transform.any_op) -> !transform.any_op
      %3 = "transform.nvgpu.tile_reduction"(%2) <{k = 32 : i64}> : (!transform.any_op) -> !transform.any_op
      %4 = "transform.nvgpu.fuse_elementwise"(%3) : (!transform.any_op) -> !transform.any_op
      %5 = "transform.nvgpu.map_to_blocks"(%4) <{band = 2 : i64, warps = 4 : i64}> : (!transform.any_op) -> !transform.any_op
      %6 = "transform.nvgpu.keep_in_registers"(%5) <{narrow_sums}> : (!transform.any_op) -> !transform.any_op
      %7 = "transform.nvgpu.split_reduction"(%6) <{blocks = 8 : i64}> : (!transform.any_op) -> !transform.any_op
      %8 = "transform.nvgpu.promote_to_shared"(%7) : (!transform.any_op) -> !transform.any_op
      %9 = "transform.nvgpu.copy_with_tma"(%8) : (!transform.any_op) -> !transform.any_op
      %10 = "transform.nvgpu.copy_with_cp_async"(%9) : (!transform.any_op) -> !transform.any_op
      %11 = "transform.nvgpu.pipeline_ring"(%10) <{stages = 3 : i64}> : (!transform.any_op) -> !transform.any_op
      %12 = "transform.nvgpu.specialize_warps"(%11) <{budget_registers}> : (!transform.any_op) -> !transform.any_op
      %13 = "transform.nvgpu.share_in_cluster"(%12) <{blocks = 2 : i64}> : (!transform.any_op) -> !transform.any_op
      %14 = "transform.nvgpu.make_persistent"(%13) <{blocks = 132 : i64}> : (!transform.any_op) -> !transform.any_op
      %15 = "transform.nvgpu.take_turns"(%14) : (!transform.any_op) -> !transform.any_op
      %16 = "transform.nvgpu.store_with_tma"(%15) : (!transform.any_op) -> !transform.any_op
      %17 = "transform.nvgpu.use_mma_sync"(%16) <{arch = "sm_80", shape = array<i64: 16, 8, 8>, tf32}> : (!transform.any_op) -> !transform.any_op
      %18 = "transform.nvgpu.use_wgmma"(%17) <{add_in_f32}> : (!transform.any_op) -> !transform.any_op
      %19 = "transform.nvgpu.pipeline_shared_memory_copies"(%18) <{depth = 2 : i64, failure_propagation_mode = 1 : i32, peel_epilogue}> : (!transform.any_op) -> !transform.any_op
      "transform.nvgpu.rewrite_copy_as_tma"(%19) : (!transform.any_op) -> ()
      "transform.nvgpu.rewrite_matmul_as_mma_sync"(%19) : (!transform.any_op) -> ()
      "transform.nvgpu.rewrite_matmul_as_mma_sync"(%19) <{arch = "sm_80", shape = array<i64: 16, 8, 8>, tf32}> : (!transform.any_op) -> ()
      "transform.nvgpu.rewrite_matmul_as_wgmma"(%19) <{tf32}> : (!transform.any_op) -> ()
      "transform.apply_conversion_patterns"(%19) ({
        "transform.apply_conversion_patterns.nvgpu.nvgpu_to_nvvm"() : () -> ()
      }, {
        "transform.apply_conversion_patterns.memref.memref_to_llvm_type_converter"() : () -> ()
      }) : (!transform.any_op) -> ()
      "transform.yield"() : () -> ()
    }) : () -> ()
  }) {transform.with_named_sequence} : () -> ()
}) : () -> ()

