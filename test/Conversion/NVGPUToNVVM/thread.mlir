// RUN: nvgpu-opt %s --convert-nvgpu-to-nvvm | filecheck %s

// CHECK-LABEL: @reciprocals
// CHECK-COUNT-2: rcp.approx.ftz.f32
// CHECK-COUNT-2: rcp.rm.f32
// CHECK-NOT: rcp.
func.func @reciprocals(%x: vector<2xf32>) {
  %fast = nvgpu.rcp %x {rounding = approx, ftz} : vector<2xf32>
  %down = nvgpu.rcp %x {rounding = rm} : vector<2xf32>
  return
}

// CHECK-LABEL: @roles
// CHECK: nvvm.setmaxregister decrease 24
// CHECK: nvvm.setmaxregister increase 240
// CHECK: %[[LEADER:.*]] = nvvm.elect.sync
// CHECK: return %[[LEADER]]
func.func @roles() -> i1 {
  nvgpu.setmaxnreg decrease 24
  nvgpu.setmaxnreg increase 240
  %leader = nvgpu.elect
  return %leader : i1
}

// CHECK-LABEL: @early
// CHECK: nvvm.griddepcontrol wait
// CHECK: nvvm.griddepcontrol launch_dependents
// CHECK: nvvm.vote.sync any
func.func @early(%condition: i1) -> i1 {
  nvgpu.grid.wait
  nvgpu.grid.launch_next
  %any = nvgpu.vote %condition
  return %any : i1
}
