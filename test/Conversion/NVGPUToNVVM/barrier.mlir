// RUN: nvgpu-opt %s --convert-nvgpu-to-nvvm | filecheck %s

!group = !nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>, num_barriers = 3>

// CHECK: llvm.mlir.global {{.*}}addr_space = 3{{.*}} : !llvm.array<3 x i64>
// CHECK-LABEL: @phases
// CHECK: llvm.getelementptr %{{.*}}[%{{.*}}] : (!llvm.ptr<3>, i64) -> !llvm.ptr<3>, i64
// CHECK: mbarrier.init
// CHECK: %[[TOKEN:.*]] = nvvm.mbarrier.arrive %
// CHECK: nvvm.mbarrier.test.wait %{{.*}}, %[[TOKEN]]
// CHECK: nvvm.mbarrier.arrive.nocomplete
// CHECK: mbarrier.arrive.expect_tx
// CHECK: mbarrier.try_wait.parity
// CHECK: nvvm.mbarrier.try_wait %{{.*}} : !llvm.ptr<3>, i32 -> i1
func.func @phases(%i: index, %parity: i1) {
  %group = nvgpu.mbarrier.create -> !group
  nvgpu.mbarrier.init %group[%i], %i : !group
  %token = nvgpu.mbarrier.arrive %group[%i] : !group -> !nvgpu.mbarrier.token
  %done = nvgpu.mbarrier.test.wait %group[%i], %token : !group, !nvgpu.mbarrier.token
  %early = nvgpu.mbarrier.arrive.nocomplete %group[%i], %i : !group -> !nvgpu.mbarrier.token
  nvgpu.mbarrier.arrive.expect_tx %group[%i], %i : !group
  nvgpu.mbarrier.try_wait.parity %group[%i], %parity, %i : !group
  %passed = nvgpu.mbarrier.try_wait %group[%i], %parity : !group
  return
}

// CHECK-LABEL: @clusters(%arg0: !llvm.ptr<3>
// CHECK: nvvm.fence.mbarrier.init
// CHECK: nvvm.cluster.arrive.relaxed
// CHECK: nvvm.cluster.wait
// CHECK: mapa.shared::cluster.u32 {{.*}}mbarrier.arrive{{.*}}.shared::cluster.b64 _
func.func @clusters(%group: !group, %i: index) {
  nvgpu.fence.mbarrier.init
  nvgpu.cluster.arrive {relaxed}
  nvgpu.cluster.wait
  nvgpu.mbarrier.arrive.remote %group[%i], %i : !group
  return
}

// CHECK-LABEL: @named_barriers_and_fences
// CHECK: nvvm.barrier.arrive id = %{{.*}} number_of_threads =
// CHECK: nvvm.barrier id = %{{.*}} number_of_threads =
// CHECK: nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>}
// CHECK: nvvm.fence.proxy {kind = #nvvm.proxy_kind<async>}
func.func @named_barriers_and_fences(%id: index, %threads: index) {
  nvgpu.named_barrier.arrive %id, %threads
  nvgpu.named_barrier.sync %id, %threads
  nvgpu.fence.proxy.async
  nvgpu.fence.proxy.async {global}
  return
}
