#ifndef MLIR_NVGPU_THREAD_OPS_TD
#define MLIR_NVGPU_THREAD_OPS_TD

include "mlir-nvgpu/Dialect/Types.td"

def RcpRoundingMode : NVGPU_Enum<"RcpRoundingMode", "rounding of a reciprocal", [
  I32EnumAttrCase<"APPROX", 0, "approx">,
  I32EnumAttrCase<"RN", 1, "rn">,
  I32EnumAttrCase<"RZ", 2, "rz">,
  I32EnumAttrCase<"RM", 3, "rm">,
  I32EnumAttrCase<"RP", 4, "rp">]>;
def RcpRoundingModeAttr : EnumAttr<NVGPU_Dialect, RcpRoundingMode, "rcp_rounding_mode">;

def NVGPU_RcpOp : NVGPU_DeviceOp<"rcp", "Base", [Pure, SameOperandsAndResultType]> {
  let summary = "Takes the reciprocal of each element";
  let details = [{
    `approx` is the fast form, within one ulp. `rn`, `rz`, `rm` and `rp` round exactly: to
    nearest, to zero, down and up. `ftz` treats subnormal inputs and results as zero.

    ```mlir
    func.func @example(%sums: vector<2xf32>) {
      %scales = nvgpu.rcp %sums {rounding = approx, ftz} : vector<2xf32>
      return
    }
    ```
  }];
  let arguments = (ins FixedVectorOfNonZeroRankOf<[F32]>:$in,
                       DefaultValuedAttr<RcpRoundingModeAttr, "RcpRoundingMode::APPROX">:$rounding,
                       UnitAttr:$ftz);
  let results = (outs FixedVectorOfNonZeroRankOf<[F32]>:$out);
  let assemblyFormat = [{
    $in `{` `rounding` `=` $rounding (`,` `ftz` $ftz^)? `}` attr-dict `:` type($out)
  }];
}

def NVGPU_ElectOp : NVGPU_DeviceOp<"elect", "Elect"> {
  let summary = "Picks one thread of the warp";
  let details = [{
    The whole warp runs it, and it is true in one lane, the same one each time. ptxas issues TMA
    from an elected thread with less code than after a comparison of thread numbers.

    ```mlir
    func.func @example() {
      %leader = nvgpu.elect
      return
    }
    ```
  }];
  let results = (outs I1:$elected);
  let assemblyFormat = "attr-dict";
}

def NVGPU_VoteOp : NVGPU_DeviceOp<"vote", "Base"> {
  let summary = "Tells whether a condition holds in any lane of the warp";
  let details = [{
    The whole warp runs it.

    ```mlir
    func.func @example(%overflows: i1) {
      %any = nvgpu.vote %overflows
      return
    }
    ```
  }];
  let arguments = (ins I1:$condition);
  let results = (outs I1:$any);
  let assemblyFormat = "$condition attr-dict";
}

def RegisterAction : NVGPU_Enum<"RegisterAction", "change of a register budget", [
  I32EnumAttrCase<"DECREASE", 0, "decrease">,
  I32EnumAttrCase<"INCREASE", 1, "increase">]>;
def RegisterActionAttr : EnumAttr<NVGPU_Dialect, RegisterAction, "register_action">;

def NVGPU_SetMaxRegistersOp : NVGPU_DeviceOp<"setmaxnreg", "RegisterBudgets"> {
  let summary = "Changes the register budget of each thread of a warpgroup";
  let details = [{
    The whole warpgroup moves to `count` registers a thread, a multiple of 8 from 24 to 256. A
    kernel starts with the multiprocessor's 65536 registers shared out evenly (or with the least
    that a warpgroup first increases to, if that is less), so its block size must be a constant.
    An increase waits until other warpgroups have given up enough, and budgets that add up to more
    than the block starts with are refused. All of this also holds for `nvvm.setmaxregister`.

    ```mlir
    func.func @example() {
      nvgpu.setmaxnreg decrease 40
      return
    }
    ```
  }];
  let arguments = (ins RegisterActionAttr:$action, I32Attr:$count);
  let assemblyFormat = "$action $count attr-dict";
  let hasVerifier = 1;
}

#endif
