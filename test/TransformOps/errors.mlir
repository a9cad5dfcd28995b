// RUN: nvgpu-opt %s --split-input-file --transform-interpreter --verify-diagnostics

func.func @no_copy(%n: index) {
  // expected-error @below {{the loop is not pipelined: it has no copy}}
  scf.for %i = %n to %n step %n {
  }
  return
}
!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %loop = transform.structured.match ops{["scf.for"]} in %root : (!op) -> !op
    // expected-note @below {{in this step of the script}}
    transform.nvgpu.pipeline_shared_memory_copies failures(propagate) %loop {depth = 2}
        : (!op) -> !op
    transform.yield
  }
}

// -----

func.func @nest(%n: index) {
  scf.for %i = %n to %n step %n {
    scf.for %j = %n to %n step %n {
    }
  }
  return
}
!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    %loops = transform.structured.match ops{["scf.for"]} in %root : (!op) -> !op
    %inner, %outer = transform.split_handle %loops : (!op) -> (!op, !op)
    %reversed = transform.merge_handles %outer, %inner : !op
    // expected-error @below {{the handle must list inner loops before outer ones}}
    transform.nvgpu.pipeline_shared_memory_copies failures(suppress) %reversed {depth = 2}
        : (!op) -> !op
    transform.yield
  }
}

// -----

!op = !transform.any_op
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !op {transform.readonly}) {
    // expected-error @below {{minimum value is 1}}
    transform.nvgpu.pipeline_shared_memory_copies failures(suppress) %root {depth = 0}
        : (!op) -> !op
    transform.yield
  }
}
